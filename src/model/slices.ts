import { setImmediate as nextTurn } from 'node:timers/promises';

export const sliceMs = 2;
/** A target whose own turns are long would starve work of such short slices, just when it needs a fix. */
const busySliceMs = 20;

/** Gives the event loop a turn, and then says for how many milliseconds to work before the next. */
export async function nextSlice(): Promise<number> {
  const pausedAt = performance.now();
  await nextTurn();
  return Math.min(Math.max(sliceMs, (performance.now() - pausedAt) / 2), busySliceMs);
}
