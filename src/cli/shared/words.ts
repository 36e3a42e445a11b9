import { listOf as some } from '../../model/list.js';
import type { Changes } from '../../model/push.js';

export const count = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  if (ms < 9.95) return `${ms.toFixed(1)} ms`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d`;
}

export function size(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** In UTC, to the second. */
export const instant = (at: number): string => new Date(at).toISOString().replace(/\.\d+/, '');

export { some };

export function changeSummary({ added, changed, removed }: Changes): string {
  const parts = Object.entries({ added, changed, removed }).filter(([, names]) => names.length > 0);
  return parts.map(([verb, names]) => `${verb} ${some(names, 3)}`).join('; ');
}
