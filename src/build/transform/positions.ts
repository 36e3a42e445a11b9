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

const wordCodes = Uint8Array.from({ length: 128 }, (_, code) =>
  Number(/[\w$]/.test(String.fromCharCode(code))),
);

function isWordAt(text: string, at: number): boolean {
  const code = at >= 0 && at < text.length ? text.charCodeAt(at) : 0;
  return code < 128 && wordCodes[code] === 1;
}

/** Where `word` stands in `text`, other than as part of a longer ASCII name. */
export function offsetsOfWord(text: string, word: string): number[] {
  const offsets: number[] = [];
  for (let at = text.indexOf(word); at !== -1; at = text.indexOf(word, at + 1))
    if (!isWordAt(text, at - 1) && !isWordAt(text, at + word.length)) offsets.push(at);
  return offsets;
}

/** Turns offsets in `text` into lines and columns, counted as V8 counts them. */
export function lineIndex(text: string): (offset: number) => Position {
  const starts = [0];
  const lineEnd = /\r\n?|[\n\u2028\u2029]/g;
  if (text.includes('\r') || text.includes('\u2028') || text.includes('\u2029'))
    while (lineEnd.test(text)) starts.push(lineEnd.lastIndex);
  else for (let at = text.indexOf('\n'); at !== -1; at = text.indexOf('\n', at + 1)) starts.push(at + 1);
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
