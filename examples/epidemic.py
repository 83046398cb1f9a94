"""Simulates an epidemic over an array of records, with random contacts, and compares its final size with theory."""

import enum
import math

import numpy as np

from kernlet import cuda
from kernlet.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float64


class Health(enum.IntEnum):
    SUSCEPTIBLE, INFECTIOUS, RECOVERED = range(3)


PERSON = np.dtype([("health", "i1"), ("exposed", "i4"), ("fell_ill", "M8[D]")], align=True)
ILLNESS_DURATION = np.timedelta64(5, "D")
TRANSMISSION_PROBABILITY = 0.4  # For each infectious person and day.


@cuda.jit
def expose_contacts(people, states):
    i = cuda.grid(1)
    if i >= len(people) or people[i].health != Health.INFECTIOUS:
        return
    if xoroshiro128p_uniform_float64(states, i) < TRANSMISSION_PROBABILITY:
        other = int(xoroshiro128p_uniform_float64(states, i) * len(people))
        cuda.atomic.add(people["exposed"], other, 1)


@cuda.jit
def end_day(people, today, counts):
    for person in people[cuda.grid(1) :: cuda.gridsize(1)]:
        if person.health == Health.SUSCEPTIBLE and person.exposed:
            person.health, person.fell_ill = Health.INFECTIOUS, today
        elif person.health == Health.INFECTIOUS and today - person.fell_ill >= ILLNESS_DURATION:
            person.health = Health.RECOVERED
        cuda.atomic.add(counts, person.health, 1)


def simulate(size: int, days: np.ndarray) -> np.ndarray:
    """How many people are in each state of health on each day."""
    host = np.zeros(size, PERSON)
    host["exposed"][:50] = 1
    people, states = cuda.to_device(host), create_xoroshiro128p_states(size, seed=1)
    counts = cuda.to_device(np.zeros((len(days), len(Health)), np.int64))
    for day_index, today in enumerate(days):
        end_day[128, 128](people, today, counts[day_index])
        expose_contacts.forall(size)(people, states)
    return counts.copy_to_host()


if __name__ == "__main__":
    days = np.arange("2030-01-01", "2030-06-01", dtype="M8[D]")
    counts = simulate(100_000, days)
    infected_fraction, predicted = counts[-1, Health.RECOVERED] / counts[-1].sum(), 1.0
    for _ in range(100):
        predicted = 1 - math.exp(-TRANSMISSION_PROBABILITY * ILLNESS_DURATION.astype(int) * predicted)
    assert abs(infected_fraction - predicted) < 0.01
    peak_day = days[counts[:, Health.INFECTIOUS].argmax()]
    print(f"Peak on {peak_day}; {infected_fraction:.1%} fell ill, and theory predicts {predicted:.1%}")
