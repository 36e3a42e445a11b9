import { decodeText, notText } from '../../model/text.js';
import { Foreign } from './foreign.js';

/** A file as an import with `{ type: 'text' }` or `{ type: 'bytes' }` sees it. */
export function dataImport(name: string, bytes: Uint8Array, type: 'text' | 'bytes'): Foreign {
  const value = type === 'text' ? decodeText(bytes) : bytes;
  if (value === undefined) throw new TypeError(`${notText(name)}, or import it with { type: 'bytes' }.`);
  return new Foreign({ default: value });
}
