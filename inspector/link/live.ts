import { Log } from '../../src/feed/log.js';
import { type Failure, RootswapError, toFailure } from '../../src/model/errors.js';
import type { Entry, ModuleList, RegistryTrouble, SourceText } from '../../src/feed/types.js';
import type { Method, Params, Result } from '../../src/protocol/requests.js';
import type { Source } from '../source.js';
import { Connection, Unanswered } from './connection.js';
import { parseToken, type Token } from './token.js';

const retryMs = [250, 500, 1000, 2000];
const listEveryMs = 3000;
/** Trying again with the same token cannot help. */
const refusals = ['unauthorized', 'forbidden', 'key-mismatch', 'protocol-mismatch'];
/** Kept for this tab only, so that a reload stays signed in. */
const storageKey = `rootswap-token ${location.pathname}`;

export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** A running orchestrator's feed. It dials again for as long as its token holds. */
export class Live implements Source {
  log = new Log();
  state: 'signed-out' | 'connecting' | 'live' | 'lost' = 'signed-out';
  /** Why it is lost or signed out. */
  failure: Failure | undefined;
  /** Set while it is lost because the orchestrator stands by. */
  standby: Connection['standby'];
  /** When the link was last known to work. */
  heardAt = 0;
  registries: string[] = [];
  /** Those of the other registries too. */
  troubles: RegistryTrouble[] = [];
  /** The registry that is asked for, which may not exist. Undefined while there is none to show. */
  title: string | undefined;
  /** Ends the feed that is being read, and leaves the connection to the requests under way. */
  #reading = new AbortController();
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

  /** The registry that is asked for does not exist, or the token may not see it. */
  get missing(): boolean {
    return this.state === 'live' && this.title !== undefined && !this.registries.includes(this.title);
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
    this.log = new Log();
    this.#set('connecting');
    void this.#follow((this.#run = {}), token, ticket !== undefined);
  }

  signOut(failure?: Failure): void {
    sessionStorage.removeItem(storageKey);
    this.#run = undefined;
    this.#connection?.close();
    [this.log, this.registries, this.troubles] = [new Log(), [], []];
    this.#set('signed-out', failure);
  }

  /** Without a registry, the first is shown. */
  show(registry: string | undefined): void {
    if (registry === this.title) return;
    [this.title, this.log] = [registry, new Log()];
    this.#reading.abort();
  }

  /** To the registry that is shown, unless `params` name another. */
  request<M extends Method>(
    method: M,
    params: Omit<Params<M>, 'registry'> & { registry?: string },
  ): Promise<Result<M>> {
    if (this.state !== 'live') {
      return Promise.reject(
        new RootswapError('unreachable', 'connect', 'The orchestrator cannot be reached.'),
      );
    }
    return this.#connection!.request(method, { registry: this.title, ...params } as Params<M>);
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
        const failure = toFailure(error instanceof Unanswered ? error.cause : error, 'internal', 'connect');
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
      const registries = await connection.request('registries', {});
      // A leader of an earlier version does not know this request.
      const troubles = registries.length > 1 ? await connection.request('troubles', {}).catch(() => []) : [];
      if (connection !== this.#connection || !this.#run) throw new Error('The page was signed out.');
      [this.registries, this.troubles, this.heardAt] = [registries, troubles, Date.now()];
      this.#changed();
    };
    const onEvent = (entries: unknown): void => {
      this.heardAt = Date.now();
      this.log.add(entries as Entry[]);
      this.#set('live');
    };
    const timer = setInterval(() => list().catch(() => {}), listEveryMs);
    try {
      for (;;) {
        await list();
        const registry = (this.title ??= this.registries[0]);
        if (registry !== undefined && this.registries.includes(registry)) {
          const { signal } = (this.#reading = new AbortController());
          await connection.request('feed', { registry }, { onEvent, signal });
        } else {
          this.log = new Log();
          this.#set('live');
          await pause(500);
        }
      }
    } finally {
      clearInterval(timer);
    }
  }
}
