export const count = (amount: number, noun: string): string =>
  `${amount.toLocaleString('en')} ${noun}${amount === 1 ? '' : 's'}`;

export const someOf = (names: readonly string[], shown = 3): string =>
  names.slice(0, shown).join(', ') + (names.length > shown ? ` and ${names.length - shown} more` : '');

/** A fraction as a percentage. It is never rounded to none or to all. */
export function percent(fraction: number): string {
  if (fraction > 0 && fraction < 0.0001) return '<0.01%';
  if (fraction < 1 && fraction > 0.999) return '>99.9%';
  return `${Number((fraction * 100).toFixed(fraction < 0.01 ? 2 : 1))}%`;
}
