// Reads TypeScript by patterns, which is far quicker than loading a parser for it.

const comment = /(?<![^\s;{(])(?:\/\*[^]*?\*\/|\/\/.*)/;
const string = /'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"/;
const template = /`[^`\\]*(?:\\[^][^`\\]*)*`/;
const prose = new RegExp(`${comment.source}|(${string.source})|(${template.source})`, 'g');

/** Drops comments and empties strings. A template stays whole, since it holds code and its quotes open nothing. */
export const withoutProse = (text: string): string =>
  text.replace(prose, (_, quoted?: string, kept?: string) => kept ?? (quoted ? "''" : ' '));

/** Exports of which only types tell whether they pass on a value. */
export const passesOn =
  /\bexport\s*(?:\{\s*[^\s}]|import\b|(?:default\s|=)\s*[\w$.]+\s*(?:;|$))|\bimport\s+[\w$]+\s*=(?!\s*require\b)/m;
