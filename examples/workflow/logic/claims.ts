import { onActivate, state } from 'rootswap/hot';
import { type Actor, createActor } from 'xstate';
import { expense } from './expense.js';

type Claim = Actor<typeof expense>;

/** An actor of the new machine that stands where `old` does. It is not started. */
function move(id: string, old: Claim): Claim {
  const { value } = old.getSnapshot();
  const claim = createActor(expense, { snapshot: old.getPersistedSnapshot() });
  // XState does not throw for a snapshot that the machine has no state for. It makes an actor that has failed.
  const { status, error } = claim.getSnapshot();
  if (status === 'error') throw new Error(`Claim ${id} is in ${JSON.stringify(value)}. ${String(error)}`);
  return claim;
}

const claims = state('claims', () => new Map<string, Claim>(), {
  revive: (old) => new Map([...old].map(([id, claim]) => [id, move(id, claim)])),
});

function start(id: string, claim: Claim): void {
  // A claim that has ended must not stand in the way of a later edit.
  claim.subscribe({ complete: () => claim.getSnapshot().status === 'done' && claims.delete(id) });
  claim.start();
}

onActivate(() => {
  claims.forEach((claim, id) => start(id, claim));
  return () => claims.forEach((claim) => claim.stop());
});

const describe = (claim: Claim) => ({ state: claim.getSnapshot().value, ...claim.getSnapshot().context });

export const list = () => Object.fromEntries([...claims].map(([id, claim]) => [id, describe(claim)]));

export function open(id: string) {
  if (!claims.has(id)) {
    claims.set(id, createActor(expense));
    start(id, claims.get(id)!);
  }
  return describe(claims.get(id)!);
}

/** Undefined if there is no such claim, or it cannot take the event. */
export function send(id: string, type: string) {
  const claim = claims.get(id);
  if (!claim?.getSnapshot().can({ type })) return undefined;
  claim.send({ type });
  return describe(claim);
}
