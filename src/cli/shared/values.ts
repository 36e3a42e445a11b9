// Parsers for the values of options and arguments.
import fs from 'node:fs';
import { InvalidArgumentError } from 'commander';
import { messageOf } from '../../model/errors.js';
import { invalidOption } from '../../model/options.js';
import { decodeLossy, decodeText, notText } from '../../model/text.js';

export function whole(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

export function percentage(text: string): number {
  if (/^(\d+(\.\d+)?|\.\d+)%?$/.test(text.trim())) return parseFloat(text);
  throw new InvalidArgumentError('It must be a percentage, such as 25.');
}

function withUnit(text: string, units: Record<string, number>, expected: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([a-z]*)$/.exec(text.trim().toLowerCase()) ?? [];
  if (amount && Object.hasOwn(units, unit)) return Math.round(Number(amount) * units[unit]!);
  throw new InvalidArgumentError(expected);
}

const timeUnits = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** For options whose name ends in `-ms`: a bare number is milliseconds. */
export const milliseconds = (text: string): number =>
  withUnit(text, { '': 1, ...timeUnits }, 'It must be milliseconds, or a time such as 30s, 5m or 2h.');

/** For options whose name gives no unit. */
export const period = (text: string): number =>
  withUnit(text, timeUnits, 'It must be a time with its unit, such as 90s, 15m, 12h or 30d.');

export const bytes = (text: string): number =>
  withUnit(
    text,
    { '': 1, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 },
    'It must be bytes, or a size such as 512KiB, 8MiB or 1GiB.',
  );

export function yesOrNo(text: string): boolean {
  if (/^(yes|true|on|1)$/i.test(text)) return true;
  if (/^(no|false|off|0)$/i.test(text)) return false;
  throw new InvalidArgumentError('It must be yes or no (or true, false, 1, 0).');
}

/** Collects an option that is given several times. */
export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

/** One argument of a call: JSON, or else a string. What starts like JSON must be JSON, so a slip is not sent as text. */
export function jsonArgument(text: string, earlier: unknown[] = []): unknown[] {
  try {
    return [...earlier, JSON.parse(text)];
  } catch {
    if (!/^\s*[[{"]/.test(text)) return [...earlier, text];
    const message = `Argument ${earlier.length + 1} is not valid JSON. Put it in single quotes, with double quotes around keys and strings.`;
    throw invalidOption(message, 'call');
  }
}

/** The text of the file that an option names. */
export function readOptionFile(flag: string, file: string | undefined): string | undefined {
  if (file === undefined) return undefined;
  if (file.includes('-----BEGIN '))
    throw invalidOption(`${flag} takes a file's path, not its text.`, 'start');
  let bytes: Buffer;
  try {
    bytes = fs.readFileSync(file);
  } catch (error) {
    throw invalidOption(`${flag} cannot be read: ${messageOf(error)}`, 'start');
  }
  // Only the blocks of a PEM file count, and they are ASCII. The comments between them may hold any bytes.
  const text = bytes.includes('-----BEGIN ') ? decodeLossy(bytes) : decodeText(bytes);
  if (text === undefined) throw invalidOption(`${flag}: ${notText(file)}.`, 'start');
  return text;
}
