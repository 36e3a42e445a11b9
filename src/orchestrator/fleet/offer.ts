import type { RootId } from '../../model/manifest.js';
import type { Versions } from '../../model/packages.js';
import type { Frames } from '../../protocol/frames.js';

/** The messages that bring one generation to a target, encoded once for the whole fleet. */
export interface OfferFrames {
  readonly root: RootId;
  /** What the generation was built with. */
  readonly packages?: Versions | undefined;
  readonly strictPackages?: boolean;
  /** For each package with no version from the build, what the first target to prepare this offer had. */
  readonly firstFound?: Map<string, { target: string; version: string }>;
  prepare(turn: number, from: RootId | null): Frames;
  artifacts(turn: number, modules: readonly string[]): Frames;
  /** All of these modules, the first from the byte `from` on. Each message is encoded when it is taken. */
  stream(turn: number, modules: readonly string[], from: number): Iterable<Frames>;
  swap(turn: number, previous: RootId | null): Frames;
}

/** A generation that a push or a catch-up asks a target to load. It holds code and a secret: keep it out of events. */
export interface TargetOffer {
  frames: OfferFrames;
  /** Every message about the offer carries this number, so that a late reply to an earlier offer is ignored. */
  turn: number;
  /** How long a hold may wait for the target's running operations. */
  drainTimeoutMs: number;
}
