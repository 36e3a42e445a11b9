import type { FromAgent } from '../../protocol/messages.js';

/** A target's reply to one step of a push or a catch-up. */
export type Answer = FromAgent<'prepared' | 'held' | 'swapped' | 'refused'>;

/** The sizes of the fleet's sets. */
export interface FleetCounts {
  members: number;
  /** Members that have no connection. */
  lost: number;
  /** Connected targets that a push can ask. */
  available: number;
  /** Connected targets that are loading the committed generation. */
  catchingUp: number;
  /** Targets that wait for `fleet.answer()`, which tells each to resume or starts its catch-up. */
  owed: number;
}

/**
 * What the fleet tells whoever runs pushes. The fleet never starts a catch-up by itself.
 *
 * Each method is called inside a target's transition, when the fleet's sets may not have followed that
 * transition to its end. Begin a push or a catch-up only after the call has returned, as from a microtask.
 */
export interface FleetListener<Target> {
  /** A target entered or left one of the fleet's sets. A heartbeat alone never causes this call. */
  changed(counts: FleetCounts): void;
  /** A participant replied to the push's current step. Replies during a catch-up are not passed on. */
  answered(target: Target, answer: Answer): void;
  /** The target's connection is gone, or the target was dismissed. Also called for targets outside any push. */
  lost(target: Target, dismissed: boolean): void;
  /** The target shut down cleanly. */
  left(target: Target): void;
  /** No doubt is left about the target's swap: it reported its root, its lease ran out, or it is no member. */
  settled(target: Target): void;
}
