import { maxDelayMs } from './clock.js';
import { clip, type Phase, RootswapError } from './errors.js';

export function invalidOption(message: string, phase: Phase): RootswapError {
  return new RootswapError('invalid-option', phase, message);
}

/** A whole number from `least` up to what a timer can count. `Infinity` stands for that most. */
export function checkNumber(option: string, value: unknown, least: number, phase: Phase): number {
  if (typeof value === 'number' && value >= least && (Number.isInteger(value) || value === Infinity)) {
    return Math.min(value, maxDelayMs);
  }
  const given = typeof value === 'number' ? value : `a value of type ${typeof value}`;
  throw invalidOption(`${option} must be a whole number of at least ${least}, not ${given}.`, phase);
}

/** Refuses a misspelt option, which would otherwise leave its default silently in force. */
export function checkOptions(
  subject: string,
  options: unknown,
  known: readonly string[],
  phase: Phase,
): void {
  if (typeof options !== 'object' || options === null) {
    throw invalidOption(`${subject} takes an object of options.`, phase);
  }
  for (const [key, value] of Object.entries(options)) {
    if (value === undefined || known.includes(key)) continue;
    const near = known.find((option) => option.toLowerCase().startsWith(key.toLowerCase().slice(0, -1)));
    const hint = near ? ` Did you mean ${near}?` : '';
    throw invalidOption(`${subject} has no option ${JSON.stringify(clip(key, 40))}.${hint}`, phase);
  }
}
