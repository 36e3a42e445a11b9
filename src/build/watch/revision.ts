import type { Digest } from '../../model/digest.js';
import type { GitOrigin } from '../../model/origin.js';
import { gitStampOf, readGit } from '../git.js';

/**
 * What git would say of each save. Git takes longer than a save does, and seconds in a large repository, so it is
 * asked between saves: a file that changes while git has done nothing makes the same commit dirty.
 */
export class Revision {
  #reading: { stamp: string; at: number; answer: Promise<GitOrigin> } | undefined;
  #digest: Digest | undefined;
  /** The folder's digest when the tree was last clean. A save that brings it back may have made it clean again. */
  #clean: Digest | undefined;

  /** For a watcher with nothing to do. */
  refresh(root: string): void {
    if (gitStampOf(root) !== this.#reading?.stamp) void this.#read(root);
  }

  /** `changedAt` is when the last change was reported, on the clock of `performance.now()`. */
  async of(root: string, digest: Digest, changedAt: number): Promise<GitOrigin> {
    const reading = this.#reading;
    const same = digest === this.#digest;
    const known = reading && reading.at < changedAt && reading.stamp === gitStampOf(root);
    const before = known ? await reading.answer : undefined;
    this.#digest = digest;
    if (!before || digest === this.#clean) return same && before ? before : this.#read(root);
    return (before.commit ?? before.branch) ? { ...before, dirty: true } : before;
  }

  #read(root: string): Promise<GitOrigin> {
    const [stamp, at, digest] = [gitStampOf(root), performance.now(), this.#digest];
    const answer = readGit(root).then((origin) => {
      if (origin.dirty === false) this.#clean = digest;
      return origin;
    });
    this.#reading = { stamp, at, answer };
    return answer;
  }
}
