import type { Random } from '../../model/clock.js';
import { RootswapError } from '../../model/errors.js';
import { Term, type TermSession } from './term.js';

const retryMs = 1000;
/** More than storing a member takes, so that room for the test write means room for new targets. */
const testBytes = 32 * 1024;
const testRecord = { kind: 'member', id: 'disk space' } as const;

type Needs<Session extends TermSession> = ConstructorParameters<typeof Term<Session>>[0] & { random: Random };

/**
 * A term that knows whether the store's disk is full. A full store gets a test write every second, because a load
 * balancer sends no work to an orchestrator that is not ready, so no other write would find that space has returned.
 */
export class SpaceAwareTerm<Session extends TermSession> extends Term<Session> {
  storeFull = false;
  readonly #needs: Needs<Session>;
  #timer: unknown;

  constructor(needs: Needs<Session>, epoch: number, validUntil: number) {
    super(needs, epoch, validUntil);
    this.#needs = needs;
    this.signal.addEventListener('abort', () => this.storeFull && needs.clock.clearTimeout(this.#timer));
  }

  override write(...args: Parameters<Term['write']>): Promise<void> {
    const done = super.write(...args);
    done.catch((error: unknown) => {
      if (this.storeFull || !(error instanceof RootswapError) || error.code !== 'store-full') return;
      this.storeFull = true;
      this.#needs.logger.error({ code: error.code }, error.message);
      this.#testLater();
    });
    return done;
  }

  #testLater(): void {
    if (this.signal.aborted) return;
    this.#timer = this.#needs.clock.setTimeout(() => void this.#test(), retryMs);
  }

  async #test(): Promise<void> {
    const { random, logger } = this.#needs;
    try {
      // Random bytes do not compress. No registry has the empty name, so none reads the record as a member.
      await this.write('', { put: [{ ...testRecord, value: random(testBytes).toString('base64') }] });
      await this.write('', { remove: [testRecord] });
    } catch {
      return this.#testLater();
    }
    this.storeFull = false;
    logger.info({}, 'the store has room again');
  }
}
