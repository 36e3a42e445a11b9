import type { SourceLocation } from './errors.js';

const contextLines = 2;
const maxWidth = 160;

/** The lines around a location, with a caret under its column. */
export function codeFrame(source: string, { line, column }: Omit<SourceLocation, 'file'>): string {
  const lines = source.replace(/^\uFEFF/, '').split(/\r\n|[\n\r\u2028\u2029]/);
  if (line < 1 || line > lines.length) return '';
  if (line < lines.length && lines.at(-1) === '') lines.pop();
  const last = Math.min(lines.length, line + contextLines);
  const gutter = String(last).length;
  // A minified line is shown through a window around the column.
  const from = column > maxWidth ? column - maxWidth / 2 : 0;
  const rows: string[] = [];
  for (let at = Math.max(1, line - contextLines); at <= last; at++) {
    const text = (lines[at - 1] ?? '').slice(from, from + maxWidth);
    rows.push(`${at === line ? '>' : ' '} ${String(at).padStart(gutter)} | ${text}`.trimEnd());
    if (at === line) {
      const indent = text.slice(0, Math.max(0, column - 1 - from)).replace(/[^\t]/g, ' ');
      rows.push(`  ${' '.repeat(gutter)} | ${indent}^`);
    }
  }
  return rows.join('\n');
}
