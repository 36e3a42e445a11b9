// Node would run a file in a legacy encoding with its letters replaced. In a comment that does no harm.
import type { RootswapError } from '../../model/errors.js';
import type { Position } from '../../model/shape.js';
import { syntaxFailure } from './positions.js';

export function misreadFailure(name: string, text: string, at: Position): RootswapError {
  return syntaxFailure(name, text, at, 'This character is not UTF-8. Save the file as UTF-8.');
}

/** The offset in `code` of the first replacement character in a string, template or pattern under `node`. */
export function misreadLiteral(node: unknown, code: string): number | undefined {
  if (typeof node !== 'object' || node === null) return undefined;
  const { type, start = 0, end } = node as { type?: string; start?: number; end?: number };
  if (type === 'Literal' || type === 'TemplateElement') {
    const index = code.slice(start, end).indexOf('\uFFFD');
    return index < 0 ? undefined : start + index;
  }
  for (const child of Object.values(node)) {
    const offset = misreadLiteral(child, code);
    if (offset !== undefined) return offset;
  }
  return undefined;
}
