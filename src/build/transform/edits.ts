import type { Position, Positions } from '../../model/shape.js';

/** Changes to a text that move no line, and the columns that they do move. */
export class Edits {
  readonly #text: string;
  readonly #locate: (offset: number) => Position;
  readonly #edits: { start: number; end: number; text: string }[] = [];

  constructor(text: string, locate: (offset: number) => Position) {
    this.#locate = locate;
    this.#text = text;
  }

  /** Neither the old text nor the new may hold a line break. */
  replace(start: number, end: number, text: string): void {
    this.#edits.push({ start, end, text });
  }

  /** Insertions at one offset keep the order in which they were made. */
  insert(at: number, text: string): void {
    this.replace(at, at, text);
  }

  insertFirst(at: number, text: string): void {
    this.#edits.unshift({ start: at, end: at, text });
  }

  /** Leaves an empty statement, so that the lines before and after cannot join. */
  erase(start: number, end: number): void {
    this.replace(
      start,
      end,
      `;${this.#text.slice(start + 1, end).replace(/.+/g, (line) => ' '.repeat(line.length))}`,
    );
  }

  apply(prologue: string, epilogue: string): { code: string; shifts: Positions['shifts'] } {
    const edits = [{ start: 0, end: 0, text: prologue }, ...this.#edits];
    edits.sort((a, b) => a.start - b.start || a.end - b.end);
    const shifts: Positions['shifts'] = [];
    let code = '';
    let copied = 0;
    let moved = 0;
    for (const { start, end, text } of edits) {
      code += this.#text.slice(copied, start) + text;
      copied = end;
      if (text.length === end - start) continue;
      const { line, column } = this.#locate(start);
      if (shifts.at(-1)?.[0] !== line) moved = 0;
      shifts.push([line, column - 1 + moved, text.length, end - start]);
      moved += text.length - (end - start);
    }
    return { code: code + this.#text.slice(copied) + epilogue, shifts };
  }
}
