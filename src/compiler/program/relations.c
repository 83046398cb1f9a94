/* The relations between a launch's values that a specialisation assumes. */
#include "compiler/program/assumptions.h"

#include <string.h>

/* Each launch evaluates all of them. */
enum { MAX_RELATIONS = 48 };

bool may_assume_relation(const Assumptions *given_assumptions, const Relation *relation) {
    int component_count = given_assumptions->component_count;
    const bool *is_sampled = given_assumptions->is_sampled;
    for (const RelationTerm *term = relation->terms; term < relation->terms + relation->term_count; term++)
        for (int i = 0; is_sampled && i < term->degree; i++)
            if (term->operands[i] < component_count && !is_sampled[term->operands[i]]) return false;
    for (int i = 0; i < given_assumptions->sample_count; i++)
        if (!relation_holds(relation, &given_assumptions->samples[i], component_count)) return false;
    return !given_assumptions->forbids_relations;
}

static bool has_term(const Relation *relation, const RelationTerm *term) {
    for (int i = 0; i < relation->term_count; i++)
        if (!memcmp(&relation->terms[i], term, sizeof *term)) return true;
    return false;
}

/* The assumed relation that differs from `relation` at most in its constant, or NULL. */
static Relation *find_similar_relation(const Assumptions *assumptions, const Relation *relation) {
    EACH (other, assumptions->relations) {
        bool is_similar = other.term_count == relation->term_count;
        for (int i = 0; is_similar && i < other.term_count; i++) is_similar = has_term(relation, &other.terms[i]);
        if (is_similar) return &assumptions->relations.items[other_index];
    }
    return NULL;
}

bool assume_relations(Arena *arena, Assumptions *used_assumptions, const Relation *relations, int count) {
    int new_count = 0;
    for (int i = 0; i < count; i++) new_count += !find_similar_relation(used_assumptions, &relations[i]);
    if (used_assumptions->relations.count + new_count > MAX_RELATIONS) return false;
    for (int i = 0; i < count; i++) {
        Relation relation = relations[i], *similar = find_similar_relation(used_assumptions, &relation);
        if (similar && relation.constant < similar->constant) similar->constant = relation.constant;
        if (similar) continue;
        relation.terms = arena_copy(arena, relation.terms, (size_t)relation.term_count * sizeof *relation.terms);
        PUSH(arena, used_assumptions->relations, relation);
    }
    return true;
}

bool is_component_profiled(const Assumptions *used_assumptions, int component) {
    EACH (relation, used_assumptions->relations)
        for (const RelationTerm *term = relation.terms; term < relation.terms + relation.term_count; term++)
            for (int i = 0; i < term->degree; i++)
                if (term->operands[i] == component) return true;
    return used_assumptions->profile_limits[component] ||
           (used_assumptions->benefits_from_geometry && has_range(used_assumptions->ranges[component]));
}
