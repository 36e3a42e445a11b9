import { decode, encode, type SourceMapSegment } from '@jridgewell/sourcemap-codec';
import { type Position, type Positions, throughMappings } from '../../model/shape.js';

export interface SourceMap {
  shifts: Map<number, Positions['shifts']>;
  mappings: SourceMapSegment[][] | undefined;
}

export function readSourceMap(sourceMap: Buffer): SourceMap {
  const { shifts, mappings } = JSON.parse(sourceMap.toString()) as Positions;
  const map: SourceMap = {
    shifts: new Map(),
    mappings: mappings === undefined ? undefined : decode(mappings),
  };
  for (const shift of shifts) {
    if (!map.shifts.get(shift[0])?.push(shift)) map.shifts.set(shift[0], [shift]);
  }
  return map;
}

export function originalPosition({ shifts, mappings }: SourceMap, { line, column }: Position): Position {
  let moved = 0;
  for (const [, start, length, originalLength] of shifts.get(line) ?? []) {
    if (column <= start) break;
    if (column <= start + length) {
      column = start + 1;
      break;
    }
    moved += length - originalLength;
  }
  const unedited = { line, column: column - moved };
  return (mappings && throughMappings(mappings, unedited)) ?? unedited;
}

/** A standard source map with a segment for each token, as the comment that debuggers read. */
export function inlineSourceMap(sourceMap: SourceMap, code: string, url: string, source: string): string {
  const { mappings, shifts } = sourceMap;
  const prologue = shifts.get(1)?.[0]?.[2] ?? 0;
  // The last line closes the wrapper.
  const lines = code.split(/\r\n|[\n\r\u2028\u2029]/).slice(0, -1);
  const segments = lines.map((text, row) => {
    if (mappings && !mappings[row]?.length) return [];
    return Array.from(text.matchAll(/[\w$]+|\S/g), ({ index }) => index)
      .filter((index) => row > 0 || index >= prologue)
      .map((index): SourceMapSegment => {
        const { line, column } = originalPosition(sourceMap, { line: row + 1, column: index + 1 });
        return [index, 0, line - 1, column - 1];
      });
  });
  const map = { version: 3, sources: [url], sourcesContent: [source], names: [], mappings: encode(segments) };
  const encoded = Buffer.from(JSON.stringify(map)).toString('base64');
  return `\n//# sourceMappingURL=data:application/json;base64,${encoded}`;
}
