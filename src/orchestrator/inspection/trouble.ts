import { troublesOf } from '../../feed/troubles.js';
import type { RegistryTrouble } from '../../feed/types.js';
import type { InspectedOrchestrator, InspectedRegistry } from './inspected.js';

/** The worst that is wrong with a registry. Pages ask every few seconds, so it reads no store. */
export function troubleOf(
  { term }: InspectedOrchestrator,
  { name, warnings }: InspectedRegistry,
): RegistryTrouble | undefined {
  const session = term?.find(name);
  if (!session) return undefined;
  const { targets, ...summary } = session.status();
  const [worst] = troublesOf({ summary, targets, orders: session.orders.list(), warnings });
  if (worst) return { registry: name, tone: worst.tone, headline: worst.headline };
  const stuck = summary.waiting?.some(({ waitsFor }) => waitsFor === 'targets' || waitsFor === 'members');
  return stuck ? { registry: name, tone: 'warn', headline: 'A push is waiting' } : undefined;
}
