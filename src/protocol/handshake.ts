// The orchestrator sends `challenge`, the dialling side answers `prove`, and the orchestrator ends with
// `welcome` or `refused`. Each side signs both nonces, so nothing recorded is of use on another connection.
import * as z from '../model/zod.js';
import type { Role } from '../model/api.js';
import { type Clock, type Random, systemClock } from '../model/clock.js';
import { RootswapError } from '../model/errors.js';
import { type Limits, messageBytes } from '../model/limits.js';
import type { Channel, ChannelLimits } from './channel.js';
import { invalidMessage } from './frames.js';
import type { Verifier } from './keys.js';
import { count, failure, name, text } from './schemas.js';
import {
  leaderStatement,
  proofStatement,
  protocolVersion,
  sessionOf,
  welcomeStatement,
} from './statements.js';
import type { Token } from './token.js';

export type Purpose = 'target' | 'client';

export const key = z.string().check(z.regex(/^[\w-]{43}$/));
const nonce = z.string().check(z.regex(/^[\w-]{22}$/));
export const signature = z.string().check(z.regex(/^[\w-]{86}$/));

const challenge = z.object({ key, nonce });
export const proof = z.object({
  key,
  nonce,
  purpose: z.enum(['target', 'client']),
  registry: z.nullable(name),
  signature,
  /** The dialling side can do flow control. The signed terms say whether the connection has it. */
  flow: z.optional(z.boolean()),
});
export type Proof = z.infer<typeof proof>;

/** The rest is read once the version is known to be this one. */
export const fromDialler = z.looseObject({ type: z.literal('prove'), protocol: count });
export const refused = z.object({
  type: z.literal('refused'),
  failure,
  /** From a standby: where the leader is. */
  leader: z.optional(z.object({ address: text, signature })),
});
const fromOrchestrator = z.discriminatedUnion('type', [
  z.looseObject({ type: z.literal('challenge'), protocols: z.array(count).check(z.minLength(1)) }),
  // The terms stay text until their signature is checked, so it also covers fields of a later release.
  z.object({ type: z.literal('welcome'), terms: z.string(), signature }),
  refused,
]);

export interface Terms {
  storeId: string;
  epoch: number;
  role: Role;
  /** The registry's last committed generation; 0 for none. */
  floor: number;
  heartbeatMs: number;
  leaseMs: number;
  limits: Limits;
  /** The connection has flow control, and artifacts can be streamed and resumed on it. */
  flow?: boolean | undefined;
  /** The orchestrator records a push's origin, message and warnings. An older one refuses a request that has them. */
  origins?: boolean | undefined;
  /** The orchestrator keeps a build's inputs, and applies patches. */
  patches?: boolean | undefined;
}

export interface Welcome extends Terms {
  /** Checks the store's signatures. */
  verifier: Verifier;
  /** Names this connection and no other: both nonces. */
  session: string;
}

export const newNonce = (random: Random): string => random(16).toString('base64url');

export function channelLimits(limits: Limits): ChannelLimits {
  const { frameBytes, jsonDepth, bufferedBytes } = limits;
  return { frameBytes, jsonDepth, bufferedBytes, messageBytes: messageBytes(limits) };
}

export function protocolMismatch(orchestrator: number, dialler: number, side: string): RootswapError {
  return new RootswapError(
    'protocol-mismatch',
    'connect',
    `The orchestrator speaks protocol ${orchestrator} and the ${side} speaks ${dialler}: ` +
      `upgrade rootswap on the ${orchestrator < dialler ? 'orchestrator' : side}.`,
  );
}

export interface Introduction {
  token: Token;
  purpose: Purpose;
  registry?: string | undefined;
  random: Random;
  clock?: Clock | undefined;
  /** Told the leader's address when a standby refuses, once the store's key has vouched for it. */
  onLeader?: ((address: string) => void) | undefined;
}

/**
 * The dialling side of the handshake. It has no timer: the caller gives up by closing the channel. A failure
 * closes the channel. After a welcome, messages wait until the caller listens.
 */
export function introduce(channel: Channel, introduction: Introduction): Promise<Welcome> {
  const { token, purpose, registry = null, random, clock = systemClock } = introduction;
  const claim = { key: token.publicKey, purpose, registry };
  let proved: Pick<Welcome, 'verifier' | 'session'> | undefined;

  const answer = (message: { protocols: number[] }): void => {
    if (!message.protocols.includes(protocolVersion)) {
      const side = purpose === 'target' ? 'agent' : 'client';
      throw protocolMismatch(Math.max(...message.protocols), protocolVersion, side);
    }
    const { data } = challenge.safeParse(message);
    if (!data) throw invalidMessage('its challenge has no known form');
    if (!token.trusts(data.key)) {
      throw new RootswapError(
        'key-mismatch',
        'connect',
        "The orchestrator's key does not match the token: it is another orchestrator, or its store was replaced and a new token is needed.",
      );
    }
    const own = newNonce(random);
    proved = { verifier: token.verifierOf(data.key), session: sessionOf(data.nonce, own) };
    const signature = token.sign(proofStatement(data.key, proved.session, claim));
    channel.send({ type: 'prove', protocol: protocolVersion, ...claim, nonce: own, signature, flow: true });
  };

  return new Promise((resolve, reject) => {
    channel.listen({
      schema: fromOrchestrator,
      message(message) {
        if (message.type === 'refused') {
          const { leader } = message;
          if (
            leader &&
            proved?.verifier.verify(leaderStatement(proved.session, leader.address), leader.signature)
          ) {
            introduction.onLeader?.(leader.address);
          }
          // Anyone can send this, and it may be printed on a terminal.
          const { code, message: why } = message.failure;
          throw new RootswapError(code, 'connect', why.replace(/\p{Cc}/gu, ' '));
        }
        if (message.type === 'challenge' && !proved) return answer(message);
        if (message.type !== 'welcome' || !proved) throw invalidMessage('the handshake is out of order');
        if (
          !proved.verifier.verify(welcomeStatement(proved.session, claim, message.terms), message.signature)
        ) {
          throw new RootswapError(
            'key-mismatch',
            'connect',
            "The orchestrator could not prove that it holds the token's key.",
          );
        }
        const terms = JSON.parse(message.terms) as Terms;
        channel.limits = channelLimits(terms.limits);
        if (terms.flow) channel.controlFlow(clock, terms.leaseMs);
        channel.pause();
        resolve({ ...terms, ...proved });
      },
      close: (failure) => reject(RootswapError.from(failure)),
    });
  });
}
