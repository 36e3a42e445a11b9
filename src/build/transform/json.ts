import { messageOf } from '../../model/errors.js';
import { lineIndex, syntaxFailure } from './positions.js';

/** Throws unless `text` is JSON. */
export function checkJson(name: string, text: string): void {
  const fault = faultIn(text);
  if (fault === undefined) return;
  const why = fault.replace(/( in JSON)? at position.*|, (\.\.\.)?".*/s, '');
  throw syntaxFailure(name, text, lineIndex(text)(offsetOfFault(text)), `Invalid JSON: ${why}`);
}

function faultIn(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** V8 gives no position for some faults, so this seeks the longest start that could still become JSON. */
function offsetOfFault(text: string): number {
  let low = 0;
  let high = text.length;
  while (low < high) {
    const length = (low + high + 1) >>> 1;
    const fault = faultIn(text.slice(0, length)) ?? 'Unexpected end';
    const cutShort =
      fault.startsWith('Unexpected end') || / at position (\d+)/.exec(fault)?.[1] === `${length}`;
    if (cutShort) low = length;
    else high = length - 1;
  }
  return low;
}
