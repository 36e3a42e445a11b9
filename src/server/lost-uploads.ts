import type { Uploads } from './uploads.js';

const keepMs = 60_000;

/** What lost connections had uploaded, kept for a minute so that a client which reconnects can resume. One for each token. */
export class LostUploads {
  readonly #kept = new Map<string, { uploads: Uploads; timer: NodeJS.Timeout }>();

  keep(tokenId: string, uploads: Uploads): void {
    if (uploads.empty) return;
    this.#take(tokenId);
    const timer = setTimeout(() => this.#kept.delete(tokenId), keepMs).unref();
    this.#kept.set(tokenId, { uploads, timer });
  }

  handTo(tokenId: string, uploads: Uploads): void {
    const lost = uploads.empty && this.#take(tokenId);
    if (lost) uploads.resume(lost);
  }

  #take(tokenId: string): Uploads | undefined {
    const kept = this.#kept.get(tokenId);
    clearTimeout(kept?.timer);
    this.#kept.delete(tokenId);
    return kept?.uploads;
  }
}
