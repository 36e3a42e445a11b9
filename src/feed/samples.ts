// A trial's timeline is most of a summary, and mostly as it was. So a status entry leaves out the samples that its
// reader has.
import type { CanarySample } from '../model/canary.js';
import type { StatusEntry, Summary } from './types.js';

export const timelineOf = (summary: Summary | null | undefined): CanarySample[] =>
  summary?.candidate?.canary?.timeline ?? [];

export function withTimeline(summary: Summary, timeline: CanarySample[]): Summary {
  const { candidate } = summary;
  if (!candidate?.canary) return summary;
  return { ...summary, candidate: { ...candidate, canary: { ...candidate.canary, timeline } } };
}

/** The summary after an entry, with its whole timeline. */
export function summaryAfter(before: Summary | null, { summary, keptSamples }: StatusEntry): Summary | null {
  if (!summary || !keptSamples) return summary ?? before;
  return withTimeline(summary, [...timelineOf(before).slice(0, keptSamples), ...timelineOf(summary)]);
}
