// fleet/ knows a registry's targets: who is a member, who is connected and what each runs. It reports changes
// to a `FleetListener`, and decides nothing about pushes. It may import machines/, model/, protocol/, the
// store's types, actors.ts and settings.ts.
import { type Failure, RootswapError } from '../../model/errors.js';
import type { RootId } from '../../model/manifest.js';
import type { Channel } from '../../protocol/channel.js';
import { invalidMessage } from '../../protocol/frames.js';
import type { FromAgent } from '../../protocol/messages.js';
import type { Settings } from '../settings.js';
import { type KnownGenerations, whyAhead } from './ahead.js';
import { Arrivals } from './arrivals.js';
import type { FleetCounts } from './listener.js';
import { Newcomers } from './newcomers.js';
import { type Member, member, Membership, type MembershipNeeds } from './membership.js';
import type { OfferFrames, TargetOffer } from './offer.js';
import { sparedBeats } from './pulse.js';
import { Target, type TargetNeeds, type TargetOwner } from './target.js';

/** How many dismissed incarnations are remembered, to tell them again if they reconnect. */
const rememberedDismissals = 10_000;

type FleetNeeds = TargetNeeds &
  MembershipNeeds & {
    settings: Pick<Settings, 'leaseMs' | 'heartbeatMs' | 'limits'>;
    term: { readonly epoch: number };
    generations: KnownGenerations & { digests(): Record<number, string> };
    /** Whether other orchestrators may use the store. */
    sharedStore: boolean;
    /** Encodes the committed generation for catch-ups. */
    encodeCommitted(): OfferFrames;
  };

/** The members of one registry. The sets follow each target's statechart, so that counting takes no walk. */
export class Fleet {
  /** By incarnation. A dismissed target stays a member while it could be serving. */
  readonly members = new Map<string, Target>();
  /** In the order in which `choose` will try them. */
  readonly connected = new Set<Target>();
  /** Connected targets that a push can ask. */
  readonly available = new Set<Target>();
  readonly catchingUp = new Set<Target>();
  /** Targets that wait for `answer`. */
  readonly owed = new Set<Target>();
  readonly newcomers: Newcomers;
  readonly #needs: FleetNeeds;
  readonly #membership: Membership;
  readonly #arrivals: Arrivals;
  /** The newest incarnation of each name. */
  readonly #named = new Map<string, Target>();
  readonly #dismissed = new Map<string, Failure>();
  #catchUpFrames: OfferFrames | undefined;
  /** Shared by the catch-ups that one `answer` starts, so that their messages are encoded once. */
  #catchUpTurn: number | undefined;
  readonly #owner: TargetOwner = {
    store: (target) => this.#membership.store(target),
    forget: (target) => this.#forget(target),
    askForAnswer: (target) => this.#owe(target),
    catchUpOffer: () => this.#catchUpOffer(),
    sparedBeats: () => sparedBeats(this.connected.size, this.#needs.settings),
    classify: (target, sets) => this.#classify(target, sets),
  };

  constructor(needs: FleetNeeds) {
    this.#needs = needs;
    this.#membership = new Membership(needs);
    this.newcomers = new Newcomers(needs, (id) => this.members.has(id) || this.#dismissed.has(id));
    const { clock, settings } = needs;
    this.#arrivals = new Arrivals(
      clock,
      settings.limits.handshakeMs,
      (name) => this.find(name),
      this.newcomers,
    );
  }

  get counts(): FleetCounts {
    const { members, connected, available, catchingUp, owed } = this;
    return {
      members: members.size,
      lost: members.size - connected.size,
      available: available.size,
      catchingUp: catchingUp.size,
      owed: owed.size,
    };
  }

  find(name: string): Target | undefined {
    return this.#named.get(name);
  }

  require(name: string): Target {
    const target = this.#named.get(name);
    if (target) return target;
    const message = `The registry ${this.#needs.registry} has no target named ${JSON.stringify(name)}.`;
    throw new RootswapError('unknown-target', 'begin', message);
  }

  /** The newest incarnation of each name. */
  targets(): Target[] {
    return [...this.#named.values()];
  }

  /** Picks targets on the committed generation round-robin. If there is none, picks one that is about to be on it. */
  choose(): Target {
    const { generations, registry } = this.#needs;
    const { committed } = generations;
    if (!committed)
      throw new RootswapError('no-generation', 'call', `Nothing has been pushed to ${registry}.`);
    let chosen: Target | undefined;
    for (const target of this.connected) {
      if (target.broken) continue;
      if (target.root?.generation === committed.generation) {
        chosen = target;
        break;
      }
      if (target.awaitsCode) chosen ??= target;
    }
    if (!chosen) {
      const message = `No connected target of ${registry} runs generation ${committed.generation}.`;
      throw new RootswapError('not-enough-targets', 'call', message);
    }
    this.connected.delete(chosen);
    this.connected.add(chosen);
    return chosen;
  }

  /** Adds the members that an earlier term stored. Each gets a full lease in which to reconnect. */
  restore(members: ReadonlyMap<string, unknown>): void {
    const { leaseMs } = this.#needs.settings;
    for (const [incarnation, value] of members) {
      const { data } = member.safeParse(value);
      if (!data) continue;
      const target = this.#add(incarnation, { ...data, leaseMs: Math.max(data.leaseMs, leaseMs) }, false);
      if (data.leaseMs >= leaseMs) this.#membership.noteStored(target);
    }
  }

  /** Takes a socket that has passed the handshake. `local`: its agent runs in the orchestrator's process. */
  join(channel: Channel, local: boolean): void {
    this.#arrivals.add(channel, (hello) => this.#admit(channel, hello, local));
  }

  /** Each of `targets` that is owed an answer resumes, or starts to catch up. By default, all that are owed one. */
  answer(targets: Iterable<Target> = this.owed): void {
    const owed = [...targets].filter((target) => this.owed.delete(target));
    if (owed.length === 0) return;
    const { committed } = this.#needs.generations;
    const root: RootId | null = committed
      ? { generation: committed.generation, digest: committed.digest }
      : null;
    const event = { type: 'answer', committed: root, lastBarrier: committed?.lastBarrier } as const;
    this.#catchUpTurn = undefined;
    for (const target of owed) if (this.connected.has(target)) target.tell(event);
    this.#changed();
  }

  /** Stops the catch-ups that retry a generation which has failed before, so that a push need not wait for them. */
  preempt(): void {
    for (const target of [...this.catchingUp]) target.tell({ type: 'preempt' });
  }

  /** After a commit, each connected target that has not swapped is owed an answer. */
  committed(swapped: ReadonlySet<Target>): void {
    this.#catchUpFrames = undefined;
    // A catch-up that a rollback overtakes may hang in the code that was undone, and must not start it. The target
    // reconnects, and is offered the new commit. After other commits it goes on, or a slow one might never end.
    if (this.catchingUp.size > 0 && this.#restoresEarlierCode()) {
      for (const target of [...this.catchingUp]) target.tell({ type: 'disconnected' });
    }
    for (const target of this.connected) if (!swapped.has(target)) this.#owe(target);
  }

  /** Adopts each target that was ahead of the store, if the store's epoch and generation have passed its own. */
  adopt(): void {
    const { term, generations } = this.#needs;
    for (const target of this.members.values()) {
      if (target.ahead && !whyAhead(target, term.epoch, generations)) target.tell({ type: 'adopt' });
    }
  }

  dismiss(target: Target, type: 'evict' | 'displace'): void {
    const [code, why] =
      type === 'evict'
        ? (['evicted', 'An operator evicted this target'] as const)
        : (['displaced', `Another target took the name ${target.name}`] as const);
    const failure = target.dismissal ?? { code, phase: 'connect', message: `${why}. It takes no more code.` };
    this.#dismissed.set(target.incarnation, failure);
    if (this.#dismissed.size > rememberedDismissals)
      this.#dismissed.delete(this.#dismissed.keys().next().value!);
    target.logger.info({}, `target ${code}`);
    target.tell({ type, failure });
  }

  end(): void {
    this.#arrivals.end();
    this.newcomers.end();
    for (const target of this.members.values()) target.end();
  }

  #admit(channel: Channel, hello: FromAgent<'hello'>, local: boolean): Target | undefined {
    const { settings, term, generations, sharedStore } = this.#needs;
    const { name, incarnation, engine, holdsWithoutLease } = hello;
    const dismissal = this.#dismissed.get(incarnation);
    if (dismissal) channel.send({ type: 'dismissed', failure: dismissal });
    if (dismissal || !term.valid) return void channel.close();

    let target = this.members.get(incarnation);
    if (target && target.name !== name) throw invalidMessage("its incarnation is another target's");
    const namesake = this.#named.get(name);
    if (namesake && namesake !== target) this.dismiss(namesake, 'displace');
    const record = { format: 1, name, engine, holdsWithoutLease, leaseMs: settings.leaseMs } as const;
    target ??= this.#add(incarnation, record, local && !sharedStore);
    this.#named.set(name, target);

    target.logger.info({ generation: hello.root?.generation ?? null }, 'target connected');
    target.greet(channel, hello, whyAhead(hello, term.epoch, generations));
    return target;
  }

  #add(incarnation: string, record: Member, transient: boolean): Target {
    const target = new Target(this.#needs, this.#owner, incarnation, record, transient);
    this.members.set(incarnation, target);
    this.#named.set(record.name, target);
    target.actor.start();
    this.#changed();
    return target;
  }

  #forget(target: Target): void {
    const { listener, actors } = this.#needs;
    this.members.delete(target.incarnation);
    if (this.#named.get(target.name) === target) this.#named.delete(target.name);
    for (const set of [this.owed, this.connected, this.available, this.catchingUp]) set.delete(target);
    this.#membership.forget(target);
    listener.settled(target);
    this.#changed();
    // The target's last transition is still running.
    queueMicrotask(() => actors.stop(target.actor));
  }

  #classify(target: Target, sets: Parameters<TargetOwner['classify']>[1]): void {
    let changed = false;
    for (const name of ['connected', 'available', 'catchingUp'] as const) {
      if (sets[name] === this[name].has(target)) continue;
      changed = true;
      if (sets[name]) this[name].add(target);
      else this[name].delete(target);
    }
    if (changed) this.#changed();
  }

  #restoresEarlierCode(): boolean {
    const { generations } = this.#needs;
    return (
      Object.values(generations.digests()).filter((one) => one === generations.committed!.digest).length > 1
    );
  }

  #owe(target: Target): void {
    this.owed.add(target);
    this.#changed();
  }

  #catchUpOffer(): TargetOffer {
    const needs = this.#needs;
    const { committed } = needs.generations;
    if (this.#catchUpFrames?.root.generation !== committed!.generation) {
      this.#catchUpFrames = needs.encodeCommitted();
    }
    this.#catchUpTurn ??= needs.nextTurn();
    return {
      frames: this.#catchUpFrames,
      turn: this.#catchUpTurn,
      drainTimeoutMs: needs.settings.drainTimeoutMs,
    };
  }

  #changed(): void {
    const { listener } = this.#needs;
    listener.changed(this.counts);
  }
}
