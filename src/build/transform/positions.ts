import { RootswapError } from '../../model/errors.js';
import { codeFrame } from '../../model/frame.js';
import type { Position } from '../../model/shape.js';

/** The index of the first of the sorted `values` that is at least `least`. */
export function firstAtLeast(values: readonly number[], least: number): number {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle]! < least) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Turns offsets in `text` into lines and columns, counted as V8 counts them. */
export function lineIndex(text: string): (offset: number) => Position {
  const starts = [0];
  const lineEnd = /\r\n?|[\n\u2028\u2029]/g;
  while (lineEnd.test(text)) starts.push(lineEnd.lastIndex);
  return (offset) => {
    const line = firstAtLeast(starts, offset + 1);
    return { line, column: offset - starts[line - 1]! + 1 };
  };
}

export function syntaxFailure(name: string, text: string, at: Position, why: string): RootswapError {
  return new RootswapError('build-failed', 'build', `${name}:${at.line}:${at.column}: ${why}`, {
    module: name,
    location: { file: name, ...at },
    frame: codeFrame(text, at),
  });
}
