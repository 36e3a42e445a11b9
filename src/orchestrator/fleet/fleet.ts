import { type Failure, RootswapError } from '../../model/errors.js';
import type { RootId } from '../../model/manifest.js';
import type { Channel } from '../../protocol/channel.js';
import { invalidMessage } from '../../protocol/frames.js';
import { type FromAgent, fromAgent } from '../../protocol/messages.js';
import type { RegistrySession } from '../session.js';
import type { FleetCounts, FleetListener } from './listener.js';
import type { TargetOffer } from './offer.js';
import { type Member, member, Membership } from './membership.js';
import { OfferEncoder } from '../push/offer-encoder.js';
import { Target } from './target.js';

/** Incarnations that are told again of their dismissal, should they have missed it. */
const rememberedDismissals = 10_000;

/** The members of one registry. The sets follow each target's statechart, so that no question walks them all. */
export class Fleet {
  readonly membership: Membership;
  /** By incarnation. One that was dismissed stays while it could be serving. */
  readonly members = new Map<string, Target>();
  readonly connected = new Set<Target>();
  /** Those that a push can ask. */
  readonly available = new Set<Target>();
  readonly catchingUp = new Set<Target>();
  /** Those that wait for `answer`. */
  readonly owed = new Set<Target>();
  readonly #live: RegistrySession;
  readonly #named = new Map<string, Target>();
  readonly #dismissed = new Map<string, Failure>();
  /** Welcomed, with no hello yet. */
  readonly #silent = new Set<Channel>();
  #catchUp: OfferEncoder | undefined;
  #turn = 0;
  #welcomes = 0;

  constructor(
    live: RegistrySession,
    readonly listener: FleetListener<Target>,
  ) {
    this.#live = live;
    this.membership = new Membership(live);
  }

  /** Each member of an earlier term gets a full lease. */
  restore(members: ReadonlyMap<string, unknown>): void {
    const { leaseMs } = this.#live.host.settings;
    for (const [incarnation, value] of members) {
      const { data } = member.safeParse(value);
      if (!data) continue;
      const target = this.#add(incarnation, { ...data, leaseMs: Math.max(data.leaseMs, leaseMs) }, false);
      if (data.leaseMs >= leaseMs) this.membership.noteStored(target);
    }
  }

  join(channel: Channel, local: boolean): void {
    const { clock, settings } = this.#live.host;
    const welcome = ++this.#welcomes;
    let target: Target | undefined;
    const timer = clock.setTimeout(() => channel.close(), settings.limits.handshakeMs);
    const heard = (): void => {
      clock.clearTimeout(timer);
      this.#silent.delete(channel);
    };
    this.#silent.add(channel);
    channel.listen({
      schema: fromAgent,
      message: (message) => {
        if (target) return target.receive(channel, message);
        if (message.type !== 'hello') throw invalidMessage('it came before a hello');
        heard();
        // A slow hello must not take the place of a later one: its sender may be gone, and its root is old news.
        if (welcome < (this.#named.get(message.name)?.welcome ?? 0)) return channel.close();
        target = this.#hello(channel, message, local);
        if (target) target.welcome = welcome;
      },
      close: (why) => (target ? target.closed(channel, why) : heard()),
    });
  }

  get counts(): FleetCounts {
    const { members, available, catchingUp, owed } = this;
    return { members: members.size, available: available.size, catchingUp: catchingUp.size, owed: owed.size };
  }

  /** Stops the catch-ups that retry a generation which has failed before, so that a push need not wait for them. */
  preempt(): void {
    for (const target of [...this.catchingUp]) target.tell({ type: 'preempt' });
  }

  find(name: string): Target | undefined {
    return this.#named.get(name);
  }

  require(name: string): Target {
    const target = this.#named.get(name);
    if (target) return target;
    const message = `The registry ${this.#live.name} has no target named ${JSON.stringify(name)}.`;
    throw new RootswapError('unknown-target', 'begin', message);
  }

  /** The newest incarnation of each name. */
  targets(): Target[] {
    return [...this.#named.values()];
  }

  classify(target: Target, flags: Record<'connected' | 'available' | 'catchingUp', boolean>): void {
    let changed = false;
    for (const name of ['connected', 'available', 'catchingUp'] as const) {
      if (flags[name] === this[name].has(target)) continue;
      changed = true;
      if (flags[name]) this[name].add(target);
      else this[name].delete(target);
    }
    if (changed) this.listener.changed(this.counts);
  }

  askForAnswer(target: Target): void {
    this.owed.add(target);
    this.listener.changed(this.counts);
  }

  /** Each of `targets` that is owed an answer resumes, or starts to catch up. By default, all that are owed one. */
  answer(targets: Iterable<Target> = this.owed): void {
    const owed = [...targets].filter((target) => this.owed.delete(target));
    if (owed.length === 0) return;
    const { committed } = this.#live.generations;
    const root = committed ? { generation: committed.generation, digest: committed.digest } : null;
    this.#turn = 0;
    for (const target of owed)
      if (this.connected.has(target)) target.tell({ type: 'answer', committed: root });
    this.listener.changed(this.counts);
  }

  /** The catch-ups of one round share a turn, and so their messages. */
  catchUp(): TargetOffer {
    const { generations, host } = this.#live;
    const committed = generations.committed!;
    if (this.#catchUp?.generation !== committed) {
      this.#catchUp = new OfferEncoder(this.#live, committed, host.settings.prepareTimeoutMs);
    }
    return {
      frames: this.#catchUp,
      drainTimeoutMs: host.settings.drainTimeoutMs,
      turn: (this.#turn ||= this.#live.nextTurn()),
    };
  }

  /** Whoever missed a commit catches up. */
  committed(swapped: ReadonlySet<Target>): void {
    this.#catchUp = undefined;
    for (const target of this.connected) if (!swapped.has(target)) this.askForAnswer(target);
  }

  /** Targets that the store has now overtaken say hello again, and are no longer ahead. */
  adopt(): void {
    for (const target of this.members.values()) {
      if (!target.ahead || this.#isAhead(target.epoch, target.root)) continue;
      target.failure = undefined;
      target.tell({ type: 'disconnected' });
    }
  }

  dismiss(target: Target, type: 'evict' | 'displace'): void {
    const [code, why] =
      type === 'evict'
        ? (['evicted', 'An operator evicted this target'] as const)
        : (['displaced', `Another target took the name ${target.name}`] as const);
    target.dismissal ??= {
      code,
      phase: 'connect',
      message: `${why}. It takes no more code.`,
    };
    this.#dismissed.set(target.incarnation, target.dismissal);
    if (this.#dismissed.size > rememberedDismissals)
      this.#dismissed.delete(this.#dismissed.keys().next().value!);
    target.logger.info({}, `target ${code}`);
    target.tell({ type });
  }

  forget(target: Target): void {
    this.members.delete(target.incarnation);
    if (this.#named.get(target.name) === target) this.#named.delete(target.name);
    this.owed.delete(target);
    this.classify(target, { connected: false, available: false, catchingUp: false });
    this.membership.forget(target);
    this.listener.settled(target);
    this.listener.changed(this.counts);
    queueMicrotask(() => this.#live.host.actors.stop(target.actor));
  }

  end(): void {
    for (const channel of this.#silent) channel.close();
    for (const target of this.members.values()) {
      this.#live.host.actors.stop(target.actor);
      target.hangUp();
    }
  }

  #add(incarnation: string, record: Member, transient: boolean): Target {
    const target = new Target(this.#live, incarnation, record, transient);
    this.members.set(incarnation, target);
    this.#named.set(record.name, target);
    target.actor.start();
    this.listener.changed(this.counts);
    return target;
  }

  #hello(channel: Channel, hello: FromAgent<'hello'>, local: boolean): Target | undefined {
    const { host, term } = this.#live;
    const { name, incarnation, engine, holdsWithoutLease } = hello;
    const dismissal = this.#dismissed.get(incarnation);
    if (dismissal) channel.send({ type: 'dismissed', failure: dismissal });
    if (dismissal || !term.valid) return void channel.close();

    let target = this.members.get(incarnation);
    if (target && target.name !== name) throw invalidMessage("its incarnation is another target's");
    const rival = this.#named.get(name);
    if (rival && rival !== target) this.dismiss(rival, 'displace');
    const record = { format: 1, name, engine, holdsWithoutLease, leaseMs: host.settings.leaseMs } as const;
    target ??= this.#add(incarnation, record, local && !host.store.shared);
    this.#named.set(name, target);

    // Later pushes may raise the store's numbers past its own, which does not amount to an adoption.
    const ahead = this.#isAhead(hello.epoch, hello.root)
      ? this.#explainAhead(hello)
      : target.ahead
        ? target.failure
        : undefined;
    target.logger.info({ generation: hello.root?.generation ?? null }, 'target connected');
    target.greet(channel, hello, ahead);
    return target;
  }

  #isAhead(epoch: number, root: RootId | null): boolean {
    const { term, generations } = this.#live;
    const { committed, ledger } = generations;
    if (epoch > term.epoch) return true;
    if (!root) return false;
    if (!committed) return root.generation > ledger.reserved;
    const known = generations.find(root.generation);
    return root.generation > committed.generation || (known !== undefined && known.digest !== root.digest);
  }

  #explainAhead({ name, epoch, root }: FromAgent<'hello'>): Failure {
    const { term, generations } = this.#live;
    const message =
      `It is ahead of the store, as after a restored backup: it has seen epoch ${epoch} and runs generation ` +
      `${root?.generation ?? 'none'}, and the store is at epoch ${term.epoch} and generation ` +
      `${generations.committed?.generation ?? 'none'}. It takes no code until \`rootswap target adopt\`.`;
    return { code: 'stale-root', phase: 'connect', message, target: name };
  }
}
