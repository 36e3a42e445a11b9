// protocol/ is what travels between processes, and how it is signed. It imports only model/ and feed/.
//
// What an agent and its orchestrator say after the handshake. A `turn` numbers one attempt to change a
// target's slot. Turns rise, so a message that is late or repeated is known by its turn.
import * as z from '../model/zod.js';
import { offer } from './offer.js';
import { ordersFromAgent, ordersFromOrchestrator } from './orders.js';
import {
  count,
  digest,
  failure,
  manifestChange,
  milliseconds,
  moduleName,
  name,
  rootId,
  text,
} from './schemas.js';
import { trialFromAgent, trialFromOrchestrator } from './trial.js';

/** The most that a report lists of generations, and of pins on each. */
export const maxReported = 32;
/** The most modules that one `need` asks for. */
export const maxNeeded = 512;

const turn = z.int().check(z.positive());
const few = <Item extends z.ZodMiniType>(item: Item) => z.array(item).check(z.maxLength(maxReported));
const message = <Type extends string, Shape extends z.core.$ZodLooseShape>(type: Type, shape: Shape) =>
  z.object({ type: z.literal(type), ...shape });

const report = z.object({
  /** Rises with each report, so an old one is not believed over a new one. */
  seq: count,
  held: z.boolean(),
  pins: count,
  draining: few(
    z.object({
      generation: count,
      count,
      ageMs: milliseconds,
      pins: few(z.object({ id: count, label: text, ageMs: milliseconds })),
    }),
  ),
  counts: few(z.object({ generation: count, calls: count, errors: count })),
  /** Only for status, so an orchestrator that does not know this field loses nothing else. */
  trouble: z.optional(failure),
});
export type Report = z.infer<typeof report>;

/** What the target has of the packages that a root imports. An older agent does not say. */
const packages = z.optional(
  z.record(text, z.object({ installed: z.nullable(text), loaded: z.optional(text) })),
);

const receipt = { turn, root: rootId, previous: z.nullable(rootId), warnings: few(failure) };

export const fromAgent = z.discriminatedUnion('type', [
  message('hello', {
    name,
    incarnation: name,
    engine: name,
    capabilities: few(name),
    /** The highest epoch that it has seen. */
    epoch: count,
    root: z.nullable(rootId),
    holdsWithoutLease: z.boolean(),
    packages,
    report,
  }),
  /** `waiting`: its slot is taken or its gate is held, so a `discard` or `resume` may have been lost. */
  message('ping', { report, waiting: z.boolean() }),
  message('need', {
    turn,
    modules: z.array(moduleName).check(z.minLength(1), z.maxLength(maxNeeded)),
    /** Only with flow control: send them all, not one batch, and the first from this byte on. */
    from: z.optional(count),
  }),
  message('prepared', {
    ...receipt,
    migrates: z.boolean(),
    /** It rules out a trial, which an orchestrator that does not know this field never holds. */
    revives: z.optional(z.boolean()),
    stageMs: milliseconds,
    packages,
    /** Only for the push's report, so an orchestrator that does not know this field loses nothing else. */
    reloaded: z.optional(few(z.object({ module: moduleName, by: moduleName, reason: text }))),
  }),
  message('held', { turn }),
  message('swapped', { ...receipt, report }),
  message('refused', { turn, failure }),
  message('result', { id: count, value: z.optional(z.unknown()), failure: z.optional(failure) }),
  message('warning', { failure }),
  message('leave', {}),
  trialFromAgent,
  ...ordersFromAgent,
]);
export type AgentMessage = z.infer<typeof fromAgent>;
export type FromAgent<Type> = Extract<AgentMessage, { type: Type }>;

/** The sizes of the artifacts in the message's payload. */
const sizes = z.array(count);

export const fromOrchestrator = z.discriminatedUnion('type', [
  /** `spared`: how many heartbeats in a row the agent may leave out, in a large fleet. */
  message('pong', { seq: count, spared: z.optional(count) }),
  /** `change` makes the manifest from that of `base`, or from nothing. */
  message('prepare', {
    turn,
    offer,
    engine: name,
    base: z.nullable(rootId),
    change: manifestChange,
    timeoutMs: milliseconds,
    sizes,
    /** The generation is live already, and the target is catching up. Older orchestrators do not say. */
    committed: z.optional(z.boolean()),
    /** Under `strictPackages`, so that a target can refuse before it loads a version that it would then keep. */
    requiredPackages: z.optional(z.record(text, text)),
    /** How long a target that revives state may wait for its operations, and whether a hold will do that. */
    drainTimeoutMs: z.optional(milliseconds),
    barrier: z.optional(z.boolean()),
  }),
  message('artifacts', { turn, sizes }),
  /** Answers a `need` that has `from`. The payload is the bytes from `offset` on of an artifact of `size` bytes. */
  message('part', { turn, artifact: digest, offset: count, size: count }),
  message('hold', { turn, timeoutMs: milliseconds }),
  message('swap', { turn, root: rootId, previous: z.nullable(rootId), proof: text }),
  /** A hold ends only on a generation of at least `floor`. */
  message('discard', { turn, floor: count }),
  message('resume', { turn, floor: count }),
  message('ahead', { failure }),
  message('dismissed', { failure }),
  message('call', { id: count, module: text, export: text, args: z.array(z.unknown()) }),
  message('abort', { id: count, generation: z.optional(count), pin: z.optional(count) }),
  trialFromOrchestrator,
  ...ordersFromOrchestrator,
]);
export type OrchestratorMessage = z.infer<typeof fromOrchestrator>;
export type FromOrchestrator<Type> = Extract<OrchestratorMessage, { type: Type }>;
