import { isTimeout } from '../../orchestrator/push/silence.js';
import type { Terms } from '../../protocol/handshake.js';
import type { FromAgent, FromOrchestrator } from '../../protocol/messages.js';
import type { Connection, End, Packet, Wiretap } from '../network.js';
import type { OrchestratorRun } from '../orchestrator.js';
import type { AgentRun } from '../target.js';
import type { Simulation } from '../simulation.js';
import type { Facts } from './facts.js';

/** What one connection has carried. */
interface Conversation {
  epoch: number;
  incarnation: string;
  /** Its hello named a root. */
  hadCode?: boolean;
  /** It has carried a `prepare`, so its target is a member, and may be about to have code. */
  wasOffered?: boolean;
  /** The last `prepare`, until a `discard` or `resume` follows it. A trial's recruit takes no part before its permit. */
  offer: { turn: number; generation: number; takesPart: boolean } | undefined;
  /** When each heartbeat left. */
  pings: Map<number, number>;
}

/** Checks what is said, against what the store holds at that moment. */
export class Wire implements Wiretap {
  readonly #simulation: Simulation;
  readonly #facts: Facts;
  readonly #conversations = new Map<Connection, Conversation>();
  /** The commit's hash for each generation that was offered. */
  readonly #offers = new Map<number, string>();
  #repeat: { end: End; type: string; before: string } | undefined;

  constructor(simulation: Simulation, facts: Facts) {
    this.#simulation = simulation;
    this.#facts = facts;
  }

  sent(from: End, packet: Packet): void {
    const simulation = this.#simulation;
    const facts = this.#facts;
    const { connection } = from;
    const { name } = connection.agent;
    const talk = this.#conversationOn(connection);
    // A target with no code may have its heartbeats answered while it waits to become a member.
    const answers =
      packet.type === 'pong' ? talk.hadCode : packet.type === 'prepare' || packet.type === 'resume';
    if (answers && !facts.members.has(talk.incarnation))
      simulation.violated('P8', `${name} was answered as no member.`);
    switch (packet.type) {
      case 'welcome':
        talk.epoch = (JSON.parse(packet.read<{ terms: string }>().terms) as Terms).epoch;
        return;
      case 'hello':
        this.#introduce(connection, talk, packet.read());
        return void talk.pings.set(seqOf(packet), simulation.time.now);
      case 'ping':
        return void talk.pings.set(seqOf(packet), simulation.time.now);
      case 'pong': {
        const { active, roots } = (connection.agent as AgentRun).serving;
        // A target with no code may be answered while it waits without membership, which promises it no lease.
        if (talk.hadCode || active || (talk.wasOffered && roots.size > 0)) {
          facts.incarnations.get(talk.incarnation)!.answeredAt = simulation.time.now;
        }
        if (facts.leases.get(talk.epoch)!.endsAt > simulation.time.now) return;
        return simulation.violated(
          'P8',
          `${from.party.name} answered a heartbeat after its own lease ran out.`,
        );
      }
      case 'prepare': {
        const { turn, offer } = packet.read<FromOrchestrator<'prepare'>>();
        const { generation, commitHash } = offer;
        const candidate = (from.party as OrchestratorRun).session?.candidate;
        const recruited = candidate?.generation === generation && candidate.trial !== undefined;
        talk.offer = { turn, generation, takesPart: !recruited };
        talk.wasOffered = true;
        if ((this.#offers.get(generation) ?? commitHash) !== commitHash) {
          simulation.violated('P6', `The number ${generation} was given to two candidates.`);
        }
        return void this.#offers.set(generation, commitHash);
      }
      case 'trial': {
        if (talk.offer) talk.offer.takesPart = true;
        const key = (from.party as OrchestratorRun).session?.candidate?.key;
        if (key === undefined || !facts.plain.has(key)) return;
        return simulation.violated('P2', `${name} was told to try push ${key}, which asked for no canary.`);
      }
      case 'swap': {
        const { generation } = packet.read<FromOrchestrator<'swap'>>().root;
        if (facts.commits.has(generation)) return;
        return simulation.violated(
          'P2',
          `${name} was told to swap to generation ${generation} before its commit.`,
        );
      }
      case 'discard':
      case 'resume':
        if (talk.offer?.takesPart) {
          const what = `was told to ${packet.type}`;
          facts.object(talk.offer.generation, { promise: 'P4', target: name, what, outright: false });
        }
        talk.offer = undefined;
    }
  }

  arriving(at: End, packet: Packet): void {
    const { connection, party, peer } = at;
    const { type } = packet;
    this.#simulation.trace?.(`${peer.party.name} > ${party.name}: ${describe(packet)}`);
    if (packet.deliveries > 0) return void (this.#repeat = { end: at, type, before: stateAt(at) });
    const facts = this.#facts;
    const talk = this.#conversationOn(connection);
    const { serving, agent } = connection.agent as AgentRun;
    switch (type) {
      case 'hello':
        for (const [id, other] of facts.incarnations) {
          if (other.name === agent.name && id !== talk.incarnation) other.free ||= !other.holdsWithoutLease;
        }
        return;
      case 'leave':
        if (talk.incarnation) facts.incarnations.get(talk.incarnation)!.free = true;
        return;
      case 'refused': {
        const { offer } = talk;
        if (!offer || at !== connection.orchestratorEnd || facts.decided.has(offer.generation)) return;
        const { turn, failure } = packet.read<FromAgent<'refused'>>();
        if (turn !== offer.turn) return;
        const outright = !isTimeout(failure);
        return facts.object(offer.generation, {
          promise: 'P2',
          target: agent.name,
          what: 'had refused it',
          outright,
        });
      }
      case 'pong':
        serving.leasedAt = Math.max(serving.leasedAt, talk.pings.get(seqOf(packet)) ?? -Infinity);
        return;
      case 'trial':
        return serving.permission.granted(packet.read<FromOrchestrator<'trial'>>().permit, at);
      case 'prepare':
        return void (serving.offered = true);
      case 'hold':
        return void (serving.toldToHold = true);
      case 'resume':
      case 'discard':
      case 'swap':
        if (type === 'resume') serving.caughtUp(serving.active?.generation);
        if (type === 'discard') serving.permission.discarded(packet.read<{ turn: number }>().turn, at);
        serving.toldToGoOn = true;
    }
  }

  /** After each step. A repeat may end a handshake, and otherwise leaves its reader as it was. */
  check(): void {
    if (!this.#repeat) return;
    const { end, type, before } = this.#repeat;
    this.#repeat = undefined;
    const after = stateAt(end);
    if (after === before || end.party.life.over || ['challenge', 'prove', 'welcome'].includes(type)) return;
    // Any message may be what makes its reader notice that a lease has run out.
    if (end.closed && ['pong', 'ping'].includes(type)) return;
    this.#simulation.violated('P6', `A repeated ${type} took ${end.party.name} from ${before} to ${after}.`);
  }

  #conversationOn(connection: Connection): Conversation {
    let talk = this.#conversations.get(connection);
    if (!talk) {
      talk = { epoch: 0, incarnation: '', offer: undefined, pings: new Map() };
      this.#conversations.set(connection, talk);
    }
    return talk;
  }

  #introduce(connection: Connection, talk: Conversation, hello: FromAgent<'hello'>): void {
    const { incarnation, name, holdsWithoutLease } = hello;
    const { serving } = connection.agent as AgentRun;
    const { incarnations, members } = this.#facts;
    talk.incarnation = incarnation;
    talk.hadCode = hello.root !== null;
    serving.isMember = () => members.has(incarnation);
    if (incarnations.has(incarnation)) return;
    const evicted = (): void => serving.evicted();
    incarnations.set(incarnation, { name, holdsWithoutLease, answeredAt: 0, free: false, evicted });
  }
}

/** Heartbeats are most of the traffic, so they are not parsed whole. */
const seqOf = ({ frame }: Packet): number => {
  const at = frame.indexOf('"seq":', 9, 'latin1') + 6;
  return parseInt(frame.toString('latin1', at, at + 16));
};

function describe(packet: Packet): string {
  if (packet.type === 'garbage' || packet.type === 'part') return packet.type;
  if (packet.type === 'prove' || packet.type === 'challenge') return packet.type;
  const { turn, offer, root, floor, failure, order, key, state, permit, paused } =
    packet.read<Record<string, Record<string, unknown>>>();
  const fields = {
    turn: turn ?? permit?.turn,
    generation: (offer ?? root ?? permit)?.generation,
    round: permit?.round,
    share: permit?.share,
    paused,
    floor,
    code: failure?.code,
    order,
    key,
    state,
  };
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return [packet.type, ...given.map((field) => field.join(' '))].join(', ');
}

function stateAt(end: End): string {
  if (end === end.connection.agentEnd) {
    const { value, context } = (end.party as AgentRun).runtime.actor.getSnapshot();
    return JSON.stringify([value.slot, value.gate, context.generation]);
  }
  const { session } = end.party as OrchestratorRun;
  const targets = session?.fleet.targets().map(({ actor }) => actor.getSnapshot().value);
  return JSON.stringify([session?.candidate?.state, session?.generations.state, targets]);
}
