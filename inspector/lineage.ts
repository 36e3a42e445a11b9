// How generations and pushes stand today, which their records alone do not say.
import type { FeedState } from '../src/feed/state.js';
import type { GenerationStatus } from '../src/model/api.js';
import type { PushRecord } from '../src/model/push.js';

export const pushOf = ({ pushes }: FeedState, generation: number | null): PushRecord | undefined =>
  pushes.find((push) => push.generation === generation && push.outcome === 'committed');

/** The earlier generation whose code this one has. */
function originalOf(feed: FeedState, { generation, digest }: GenerationStatus): number | undefined {
  const twin = feed.summary!.generations.find(
    (each) => each.generation < generation && each.digest === digest,
  );
  return pushOf(feed, generation)?.restores ?? twin?.generation;
}

/** The rollback that undid this generation, or a copy of it. */
function undoerOf(feed: FeedState, { generation, digest }: GenerationStatus): number | undefined {
  const { summary, pushes } = feed;
  const digestOf = (wanted: number | null) =>
    (summary!.generations.find((each) => each.generation === wanted) ?? pushOf(feed, wanted))?.digest;
  const undoes = (push: PushRecord): boolean =>
    push.kind === 'rollback' &&
    push.outcome === 'committed' &&
    push.generation! > generation &&
    digestOf(push.previous) === digest;
  return pushes.findLast(undoes)?.generation ?? undefined;
}

/** Such as `copy of 3` and `undone by 6`. */
export function lineageOf(feed: FeedState, status: GenerationStatus): string[] {
  const [original, undoer] = [originalOf(feed, status), undoerOf(feed, status)];
  return [original && `copy of ${original}`, undoer && `undone by ${undoer}`].filter(
    (words) => typeof words === 'string',
  );
}

/** The targets whose swap is still not accounted for. A record keeps those that were missing at its time. */
export function stillInDoubt({ summary, targets }: FeedState, { inDoubt, generation }: PushRecord): string[] {
  if (generation !== summary!.generation) return [];
  return inDoubt.filter((name) => {
    const target = targets.get(name);
    if (target?.state === 'broken') return target.reason === 'in-doubt';
    return target?.link === 'lost' && target.generation !== generation;
  });
}
