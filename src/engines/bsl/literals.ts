// The only way that data gets into an instruction.
import { RootswapError } from '../../model/errors.js';
import { clash } from './modules.js';
import { fold, isIdentifier } from './names.js';

/** Characters that end a line, or that an editor or a transport may drop. */
const unsafe = /([\p{Cc}\u2028\u2029\uFEFF\uFFFE\uFFFF])/u;
/** The precision of a number in 1C. */
const maxDigits = 38;

const unfit = (what: string): RootswapError =>
  new RootswapError('invalid-option', 'call', `An argument cannot travel to 1C: it has ${what}.`);

/** A balanced sum, since a compiler recurses once for each term of a flat one. */
function sum(terms: readonly string[]): string {
  if (terms.length <= 16) return terms.join(' + ');
  const half = terms.length >> 1;
  return `(${sum(terms.slice(0, half))}) + (${sum(terms.slice(half))})`;
}

export function text(value: string): string {
  if (/\p{Cs}/u.test(value)) throw unfit('half of a surrogate pair');
  const terms = value.split(unsafe).map((part, index) => {
    if (index % 2 === 0) return `"${part.replaceAll('"', '""')}"`;
    return part === '\n' ? 'Символы.ПС' : `Символ(${part.charCodeAt(0)})`;
  });
  return sum(terms.length > 1 ? terms.filter((term) => term !== '""') : terms);
}

/** BSL has no exponent notation. */
function number(value: number): string {
  const [mantissa = '', exponent] = Math.abs(value).toExponential().split('e');
  const digits = mantissa.replace('.', '');
  const point = Number(exponent) + 1;
  const whole = point > 0 ? digits.slice(0, point).padEnd(point, '0') : '';
  const fraction = point > 0 ? digits.slice(point) : '0'.repeat(-point) + digits;
  if (whole.length + fraction.length > maxDigits) throw unfit(`a number of more than ${maxDigits} digits`);
  return `${value < 0 ? '-' : ''}${whole || '0'}${fraction && `.${fraction}`}`;
}

/** An expression for a whole number as text. Left to itself, 1C groups thousands and writes zero as nothing. */
export const decimal = (expression: string): string => `Формат(${expression}, "ЧГ=0; ЧДЦ=0; ЧН=0")`;

/** Adds the statements that build a plain value to `lines`, and gives the expression for it. */
export function plain(value: unknown, variable: string, lines: string[], depth = 0): string {
  if (typeof value === 'string') return text(value);
  if (typeof value === 'number') return number(value);
  if (typeof value === 'boolean') return value ? 'Истина' : 'Ложь';
  if (typeof value !== 'object' || value === null) return 'Неопределено';
  const own = depth === 0 ? variable : `${variable}_${depth}`;
  const inner = (item: unknown): string => plain(item, variable, lines, depth + 1);
  if (Array.isArray(value)) {
    lines.push(`${own} = Новый Массив;`);
    for (const item of value) lines.push(`${own}.Добавить(${inner(item)});`);
    return own;
  }
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  const keys = entries.map(([key]) => key);
  lines.push(
    `${own} = Новый ${keys.every(isIdentifier) && !clash(keys, fold) ? 'Структура' : 'Соответствие'};`,
  );
  for (const [key, item] of entries) lines.push(`${own}.Вставить(${text(key)}, ${inner(item)});`);
  return own;
}
