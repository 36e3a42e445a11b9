import { Log } from '../../src/feed/log.js';
import { type Failure, toFailure } from '../../src/model/errors.js';
import type { Entry, ModuleList, SourceText } from '../../src/feed/types.js';
import type { Method, Params, Result } from '../../src/protocol/requests.js';
import type { Source } from '../source.js';
import { Connection } from './connection.js';
import { parseToken, type Token } from './token.js';

const retryMs = [250, 500, 1000, 2000];
const listEveryMs = 3000;
/** Trying again with the same token cannot help. */
const refusals = ['unauthorized', 'forbidden', 'key-mismatch', 'protocol-mismatch'];
/** Kept for this tab only, so that a reload stays signed in. */
const storageKey = `rootswap-token ${location.pathname}`;

const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** A running orchestrator's feed. It dials again for as long as its token holds. */
export class Live implements Source {
  log = new Log();
  state: 'signed-out' | 'connecting' | 'live' | 'lost' = 'signed-out';
  /** Why it is lost or signed out. */
  failure: Failure | undefined;
  /** Set while it is lost because the orchestrator stands by. */
  standby: Connection['standby'];
  registries: string[] = [];
  /** Undefined while there is none to show. */
  title: string | undefined;
  #wanted: string | undefined;
  #connection: Connection | undefined;
  /** The sign-in that is in force. An earlier one stops when it sees another here. */
  #run: object | undefined;
  readonly #changed: () => void;

  constructor(changed: () => void) {
    this.#changed = changed;
  }

  get operates(): boolean {
    return this.state === 'live' && this.#connection?.role === 'operator';
  }

  resume(): void {
    const stored = sessionStorage.getItem(storageKey);
    if (stored) this.signIn(stored);
  }

  /** `text` is a token, or a whole address with a ticket. */
  signIn(text: string): void {
    const ticket = /#ticket=([\w.-]+)/.exec(text)?.[1];
    const token = parseToken(ticket ?? text);
    const message = 'That is not a whole rootswap token: one starts with "rs1." and has 91 characters.';
    if (!token) return this.signOut({ code: 'unauthorized', phase: 'connect', message });
    this.#connection?.close();
    this.#set('connecting');
    void this.#follow((this.#run = {}), token, ticket !== undefined);
  }

  signOut(failure?: Failure): void {
    sessionStorage.removeItem(storageKey);
    this.#run = this.title = undefined;
    this.#connection?.close();
    this.log = new Log();
    this.#set('signed-out', failure);
  }

  /** Until this is called, the first registry is shown. */
  show(registry: string): void {
    this.#wanted = registry;
    const stored = sessionStorage.getItem(storageKey);
    if (stored && this.title !== undefined && this.title !== registry) this.signIn(stored);
  }

  request<M extends Method>(method: M, params: Omit<Params<M>, 'registry'>): Promise<Result<M>> {
    if (this.state !== 'live') return Promise.reject(new Error('The orchestrator cannot be reached.'));
    return this.#connection!.request(method, { ...params, registry: this.title } as Params<M>);
  }

  modules(generation: number): Promise<ModuleList | null> {
    return this.request('modules', { generation });
  }

  text(artifact: string): Promise<SourceText> {
    return this.request('source', { artifact });
  }

  #set(state: Live['state'], failure?: Failure, standby?: Connection['standby']): void {
    this.state = state;
    this.standby = standby;
    this.failure = failure;
    this.#changed();
  }

  async #follow(run: object, token: Token, isTicket: boolean): Promise<void> {
    for (let failures = 0; this.#run === run;) {
      const connection = (this.#connection = new Connection(token));
      try {
        await connection.opened;
        failures = 0;
        if (isTicket) {
          const own = token.sibling();
          await connection.request('ticket.redeem', { publicKey: own.publicKey });
          [token, isTicket] = [own, false];
        } else {
          sessionStorage.setItem(storageKey, token.text);
          await this.#read(connection);
        }
      } catch (error) {
        const failure = toFailure(error, 'internal', 'connect');
        if (this.#run !== run) return;
        if (refusals.includes(failure.code)) return this.signOut(failure);
        this.#set('lost', failure, connection.standby);
        await pause(retryMs[Math.min(failures++, retryMs.length - 1)]!);
      } finally {
        connection.close();
      }
    }
  }

  async #read(connection: Connection): Promise<void> {
    const list = async (): Promise<void> => {
      this.registries = await connection.request('registries', {});
      this.#changed();
    };
    await list();
    while (!this.#wanted && !this.title && this.registries.length === 0) {
      this.#set('live');
      await pause(500).then(list);
    }
    const registry = this.#wanted ?? this.title ?? this.registries[0]!;
    if (registry !== this.title) [this.title, this.log] = [registry, new Log()];
    const timer = setInterval(() => list().catch(() => {}), listEveryMs);
    try {
      await connection.request('feed', { registry }, (entries) => {
        this.log.add(entries as Entry[]);
        this.#set('live');
      });
    } finally {
      clearInterval(timer);
    }
  }
}
