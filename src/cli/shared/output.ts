// All that the CLI prints goes through here, so no name, label or message can steer a terminal.
import { styleText } from 'node:util';
import type { Failure } from '../../model/errors.js';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';
/** Colour is kept apart from its text until the text has been escaped. */
export type Text = string | number | { style: Style; text: string };

export const style = (name: Style, text: string | number): Text => ({ style: name, text: String(text) });

/** Control characters but tab and line feed, line separators, and the marks that reorder text. */
const controls = /(?![\t\n])[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Spells them as JSON does, so JSON text stays valid and means the same. */
export function escapeControls(text: string): string {
  return text.replace(controls, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

const textOf = (part: Text): string => (typeof part === 'object' ? part.text : String(part));

function hasColour(stream: NodeJS.WriteStream): boolean {
  const { FORCE_COLOR } = process.env;
  return FORCE_COLOR ? !['0', 'false'].includes(FORCE_COLOR) : stream.isTTY && stream.hasColors();
}

function render(stream: NodeJS.WriteStream, parts: readonly Text[]): string {
  const colour = hasColour(stream);
  const rendered = parts.map((part) => {
    // Later lines are indented, so none can pass for a line of the CLI's own.
    const text = escapeControls(textOf(part).replace(/\r?\n/g, '\n    '));
    return colour && typeof part === 'object' ? styleText(part.style, text, { validateStream: false }) : text;
  });
  return rendered.join('');
}

let transientShown = false;

function write(stream: NodeJS.WriteStream, line: string): void {
  transient('');
  stream.write(`${line}\n`);
}

/** One line of a result, on standard output. */
export const print = (...parts: Text[]): void => write(process.stdout, render(process.stdout, parts));

/** One line of progress or explanation, on standard error. */
export const note = (...parts: Text[]): void => write(process.stderr, render(process.stderr, parts));

/** One value on one line of standard output. */
export const printJson = (value: unknown): void =>
  write(process.stdout, escapeControls(JSON.stringify(value ?? null)));

/** Like `printJson`, but indented for people. */
export const printValue = (value: unknown): void =>
  write(process.stdout, escapeControls(JSON.stringify(value ?? null, null, 2)));

/** A line that the next one replaces. Shown only on a terminal. */
export function transient(text: string): void {
  const { stderr } = process;
  if (!stderr.isTTY || process.env.TERM === 'dumb' || (!transientShown && text === '')) return;
  const line = escapeControls(text).slice(0, (stderr.columns || 80) - 1);
  stderr.write(`\r\x1b[2K${line && render(stderr, [style('dim', line)])}`);
  transientShown = text !== '';
}

/** Aligned columns on standard output. */
export function printTable(header: readonly string[], rows: readonly (readonly Text[])[]): void {
  const cells = [header.map((title) => style('dim', title.toUpperCase())), ...rows].map((row) =>
    row.map((cell) => {
      const text = escapeControls(textOf(cell).replace(/\r?\n|\t/g, ' '));
      return typeof cell === 'object' ? style(cell.style, text) : text;
    }),
  );
  const widths = header.map((_, at) =>
    cells.reduce((most, row) => Math.max(most, textOf(row[at] ?? '').length), 0),
  );
  for (const row of cells) {
    const last = row.findLastIndex((cell) => textOf(cell) !== '');
    const gap = (cell: Text, at: number): string => ' '.repeat(widths[at]! - textOf(cell).length + 2);
    print(...row.flatMap((cell, at) => (at < last ? [cell, gap(cell, at)] : [cell])));
  }
}

/** The message, the code frame if there is one, and the code to look up. */
export function showFailure({ code, phase, message, frame }: Failure, heading = 'error'): void {
  if (code === 'outcome-unknown') note(style('yellow', 'unknown: '), message);
  else note(style('red', `${heading}: `), message, style('dim', ` [${code}, ${phase}]`));
  if (!frame) return;
  note();
  for (const line of frame.split('\n')) note('  ', /^>|^ +\|/.test(line) ? line : style('dim', line));
  note();
}

export const warn = (message: string): void => note(style('yellow', 'warning: '), message);
