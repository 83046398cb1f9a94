"""`cuda.tile` at the start of a kernel, where no thread has returned. test_fuzz_tiles.py has whole programs."""

from oracle.value_types import INT


def emit_tile_operations(context):
    """Combines a value from each thread with the shared array `tile`, and gives each thread one of the results."""
    size = context.thread_block.tile.shape[0]
    row_count = context.rng.choice([count for count in (1, 2, 3, 4) if size % count == 0])
    offset = context.choose("0", "-2", *context.thread_block.uniform_integers)
    operands = [
        f"cuda.tile.from_threads(np.int64({context.generate(INT)} % 100))",
        f"cuda.tile.load(tile, {offset}, {size}, 5).astype(np.int64)",
        f"cuda.tile.arange({size})",
    ]
    left, right = (
        f"{operand}.reshape({row_count}, {size // row_count})" for operand in context.rng.sample(operands, 2)
    )
    reduction = f".{context.choose('sum', 'max', 'min')}(axis={context.choose(0, 1, None)}, keepdims=True)"
    combined = f"np.{context.choose('add', 'subtract', 'maximum')}({left}, {right}{context.choose('', reduction)})"
    context.declare(INT, f"int(cuda.tile.to_threads({combined}{context.choose('', '.T')}))")
