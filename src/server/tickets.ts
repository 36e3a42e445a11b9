import type { Tokens } from '../orchestrator/access/tokens.js';
import type { TokenInfo } from '../model/api.js';
import type { Clock } from '../model/clock.js';
import { RootswapError } from '../model/errors.js';
import { parseToken } from '../protocol/token.js';

const ticketMs = 15 * 60_000;
const visitMs = 12 * 3_600_000;
const maxVisitsPerTicket = 100;

/** The operator tokens that ride in the inspector's address. They live in this process only. */
export class Tickets {
  readonly #tokens: Tokens;
  readonly #clock: Clock;
  /** By token id. */
  readonly #issued = new Map<string, { at: number; visits: number }>();
  #newest: { text: string; at: number } | undefined;

  constructor(tokens: Tokens, clock: Clock) {
    this.#tokens = tokens;
    this.#clock = clock;
  }

  /** A ticket with at least two thirds of its life ahead. */
  current(): string {
    const at = this.#clock.wall();
    if (this.#newest && at - this.#newest.at < ticketMs / 3) return this.#newest.text;
    for (const [id, ticket] of this.#issued) if (at - ticket.at > ticketMs) this.#issued.delete(id);
    const text = this.#tokens.lend({ role: 'operator', name: 'inspector', expiresInMs: ticketMs });
    this.#issued.set(parseToken(text).id, { at, visits: 0 });
    this.#newest = { text, at };
    return text;
  }

  /** Lets an open page outlast its ticket, under a key that was never printed. That key cannot do this again. */
  redeem(ticket: TokenInfo, publicKey: string): TokenInfo {
    const issued = this.#issued.get(ticket.id);
    if (!issued || ++issued.visits > maxVisitsPerTicket) {
      throw new RootswapError(
        'forbidden',
        'connect',
        "Only a fresh ticket from the inspector's address can be redeemed.",
      );
    }
    return this.#tokens.lendTo(publicKey, { role: ticket.role, name: ticket.name, expiresInMs: visitMs });
  }
}
