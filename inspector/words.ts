export { count, percent, someOf } from '../src/feed/words.js';

export function duration(ms: number): string {
  if (ms < 1000) return `${ms.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const clock = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' } as const;
const seconds = new Intl.DateTimeFormat('en', clock);
const days = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', ...clock, second: undefined });
const milliseconds = new Intl.DateTimeFormat('en', { ...clock, fractionalSecondDigits: 3 });

/** The time, with the day when that is not the day of `now`. */
export const timeOf = (at: number, now: number): string =>
  (new Date(at).toDateString() === new Date(now).toDateString() ? seconds : days).format(at);
export const instantOf = (at: number): string => milliseconds.format(at);

export const shorten = (text: string, length: number): string =>
  text.length <= length ? text : `…${text.slice(1 - length)}`;
