// All that the CLI prints goes through here, so no name, label or message can steer a terminal.
import { styleText } from 'node:util';
import type { Failure } from '../../model/errors.js';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';
/** Colour is kept apart from its text until the text has been escaped. */
export type Text = string | number | { style: Style; text: string };
export type Line = readonly Text[];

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

let transientLines = 0;

function write(stream: NodeJS.WriteStream, line: string): void {
  redraw([]);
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

/** Whether standard error can take back what it has shown. */
export const canRedraw = (): boolean => process.stderr.isTTY && process.env.TERM !== 'dumb';

const oneLine = (part: Text, width = Infinity): Text => {
  const text = escapeControls(textOf(part).replace(/\r?\n|\t/g, ' ')).slice(0, width);
  return typeof part === 'object' ? style(part.style, text) : text;
};

/** Lines that the next output replaces. Shown only on a terminal, and cut to its size. */
export function redraw(lines: readonly Line[]): void {
  const { stderr } = process;
  if (!canRedraw() || (transientLines === 0 && lines.length === 0)) return;
  const shown = lines.slice(0, (stderr.rows || 24) - 1).map((line) => {
    let room = (stderr.columns || 80) - 1;
    const parts = line.map((part) => {
      const cut = oneLine(part, room);
      room -= textOf(cut).length;
      return cut;
    });
    return render(stderr, parts);
  });
  const up = transientLines > 1 ? `\x1b[${transientLines - 1}A` : '';
  // Wrapping is off meanwhile: a line of wide characters would take two rows, and one would never be erased.
  stderr.write(`\r${up}\x1b[J\x1b[?7l${shown.join('\n')}\x1b[?7h`);
  transientLines = shown.length;
}

/** One dim line that the next output replaces. */
export const transient = (text: string): void => redraw([[style('dim', text)]]);

/** Aligned columns. */
export function table(header: readonly string[], rows: readonly Line[]): Line[] {
  const cells = [header.map((title) => style('dim', title.toUpperCase())), ...rows].map((row) =>
    row.map((cell) => oneLine(cell)),
  );
  const widths = header.map((_, at) =>
    cells.reduce((most, row) => Math.max(most, textOf(row[at] ?? '').length), 0),
  );
  const gap = (cell: Text, at: number): string => ' '.repeat(widths[at]! - textOf(cell).length + 2);
  return cells.map((row) => {
    const last = row.findLastIndex((cell) => textOf(cell) !== '');
    return row.flatMap((cell, at) => (at < last ? [cell, gap(cell, at)] : [cell]));
  });
}

/** A table on standard output. */
export function printTable(header: readonly string[], rows: readonly Line[]): void {
  for (const line of table(header, rows)) print(...line);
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
