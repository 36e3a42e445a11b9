// The registry's bookkeeping, as pure functions. `registry.ts` decides when each applies.

export interface RootName {
  readonly generation: number;
  readonly digest: string;
}

export interface LedgerModule {
  readonly name: string;
  /** Names the registration: the unit that is counted and released. */
  readonly artifact: string;
  readonly dependencies: readonly { readonly name: string }[];
}

export interface LedgerGeneration extends RootName {
  readonly registrations: ReadonlySet<string>;
  readonly retained: boolean;
  readonly pins: number;
}

export interface LedgerCandidate extends RootName {
  readonly registrations: ReadonlySet<string>;
  /** The registrations that nothing held when it was prepared. */
  readonly new: readonly string[];
}

export interface Receipt {
  readonly acknowledged: boolean;
  readonly generation: number;
  readonly digest: string;
  readonly root: RootName;
  readonly previous: RootName | null;
}

export interface Ledger {
  /** The highest generation number taken. Never falls. */
  readonly reserved: number;
  readonly active: number | null;
  /** Confirmed generations that are active, retained or pinned; newest first. */
  readonly live: readonly LedgerGeneration[];
  /** At most one of these two is set. */
  readonly pending: LedgerCandidate | null;
  readonly quarantined: LedgerCandidate | null;
  /** The generation of each unreleased pin. */
  readonly pins: Readonly<Record<number, number>>;
  readonly lastPin: number;
}

/** A change to the ledger, and the registrations that nothing needs after it. */
export interface Release {
  ledger: Ledger;
  released: string[];
}

export const emptyLedger: Ledger = {
  reserved: 0,
  active: null,
  live: [],
  pending: null,
  quarantined: null,
  pins: {},
  lastPin: 0,
};

export function liveGeneration(ledger: Ledger, generation: number | null): LedgerGeneration | undefined {
  return ledger.live.find((live) => live.generation === generation);
}

export function registrationsOf(modules: readonly LedgerModule[]): Set<string> {
  const registrations = new Set<string>();
  for (const { artifact } of modules) registrations.add(artifact);
  return registrations;
}

function unheld(registrations: Iterable<string>, holders: readonly { registrations: ReadonlySet<string> }[]) {
  const found: string[] = [];
  next: for (const registration of registrations) {
    for (const holder of holders) if (holder.registrations.has(registration)) continue next;
    found.push(registration);
  }
  return found.sort();
}

/** Drops the generations that nothing keeps. What a pending candidate reuses stays held until it is settled. */
function sweep(ledger: Ledger): Release {
  const live = ledger.live.filter((one) => one.retained || one.pins > 0 || one.generation === ledger.active);
  const holders = ledger.pending ? [...live, ledger.pending] : live;
  const gone = ledger.live.filter((one) => !live.includes(one));
  return { ledger: { ...ledger, live }, released: gone.flatMap((one) => unheld(one.registrations, holders)) };
}

function update(ledger: Ledger, generation: number, change: (one: LedgerGeneration) => object): Ledger {
  const live = ledger.live.map((one) => (one.generation === generation ? { ...one, ...change(one) } : one));
  return { ...ledger, live };
}

export function prepare(ledger: Ledger, digest: string, modules: readonly LedgerModule[]): Ledger {
  const generation = ledger.reserved + 1;
  const registrations = registrationsOf(modules);
  const pending = { generation, digest, registrations, new: unheld(registrations, ledger.live) };
  return { ...ledger, reserved: generation, pending };
}

export function provesSwap(ledger: Ledger, candidate: RootName, receipt: Receipt): boolean {
  const names = (root: RootName | null, expected: RootName | undefined): boolean =>
    root?.generation === expected?.generation && root?.digest === expected?.digest;
  return (
    receipt.acknowledged &&
    names(receipt, candidate) &&
    names(receipt.root, candidate) &&
    names(receipt.previous, liveGeneration(ledger, ledger.active))
  );
}

export function confirm(ledger: Ledger, { generation, digest, registrations }: LedgerCandidate): Release {
  const live = [{ generation, digest, registrations, retained: true, pins: 0 }, ...ledger.live];
  return sweep({ ...ledger, active: generation, live, pending: null, quarantined: null });
}

export function discard(ledger: Ledger): Release {
  const registrations = (ledger.pending ?? ledger.quarantined)?.registrations ?? [];
  const released = unheld(registrations, ledger.live);
  return { ledger: { ...ledger, pending: null, quarantined: null }, released };
}

export function pin(ledger: Ledger, generation: number): Ledger {
  const lastPin = ledger.lastPin + 1;
  const pinned = update(ledger, generation, ({ pins }) => ({ pins: pins + 1 }));
  return { ...pinned, lastPin, pins: { ...ledger.pins, [lastPin]: generation } };
}

export function releasePin(ledger: Ledger, id: number): Release {
  const { [id]: generation, ...rest } = ledger.pins;
  return sweep(update({ ...ledger, pins: rest }, generation!, ({ pins }) => ({ pins: pins - 1 })));
}

export function setRetained(ledger: Ledger, generation: number, retained: boolean): Release {
  return sweep(update(ledger, generation, () => ({ retained })));
}

export function quarantine(ledger: Ledger): Ledger {
  return { ...ledger, pending: null, quarantined: ledger.pending };
}

export function teardown(ledger: Ledger): Release {
  const holders = [...ledger.live, ledger.pending, ledger.quarantined];
  const released = new Set(holders.flatMap((holder) => [...(holder?.registrations ?? [])]));
  return { ledger: { ...emptyLedger, reserved: ledger.reserved }, released: [...released].sort() };
}

/** Every non-zero reference count. Worked out on demand, so a pin costs nothing for each module. */
export function referenceCounts(ledger: Ledger): Map<string, number> {
  const counts = new Map<string, number>();
  const add = (registrations: Iterable<string>, by: number): void => {
    for (const registration of registrations) counts.set(registration, (counts.get(registration) ?? 0) + by);
  };
  for (const { generation, registrations, retained, pins } of ledger.live) {
    add(registrations, Number(retained || generation === ledger.active) + pins);
  }
  add(ledger.quarantined?.new ?? [], 1);
  return counts;
}

/** Each dependency as `importer>imported`, by whether the set has a module of that name. */
export function wiringOf(modules: readonly LedgerModule[]): { overloaded: string[]; original: string[] } {
  const names = new Set(modules.map(({ name }) => name));
  const overloaded: string[] = [];
  const original: string[] = [];
  for (const { name, dependencies } of modules) {
    for (const needed of dependencies)
      (names.has(needed.name) ? overloaded : original).push(`${name}>${needed.name}`);
  }
  return { overloaded: overloaded.sort(), original: original.sort() };
}
