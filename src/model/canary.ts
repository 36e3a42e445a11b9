// The plain data of a canary: a trial of a candidate on a share of real operations, before its commit.
import type { SourceLocation } from './errors.js';

export interface CanaryOptions {
  /** Rising percentages of operations for the candidate. Default `[5, 25, 50]`. */
  steps?: readonly number[] | undefined;
  /** The least time on each step. Default 60,000. */
  stepMs?: number | undefined;
  /** The most time for the whole trial. Default 1,800,000. */
  timeoutMs?: number | undefined;
  /** Stay at each step until told. A failure still ends the trial. Default false. */
  manual?: boolean | undefined;
  /** What a trial that is inconclusive at `timeoutMs` does. Default `abort`. */
  onTimeout?: 'abort' | 'commit' | undefined;
  /** An operation that takes longer is slow. Default: twice the active code's p95, and at least 5 ms above it. */
  slowMs?: number | undefined;
  /** The longest that the candidate may stall a target's event loop. */
  maxStallMs?: number | undefined;
}

/** What one side did on the targets that tried the candidate. */
export interface CanarySide {
  generation: number;
  calls: number;
  errors: number;
  slow: number;
  /** Null until an operation has been timed. */
  p50Ms: number | null;
  p95Ms: number | null;
}

/** How near one test is to each verdict, from 0 to 1. At 1 the verdict is reached. */
export interface CanaryEvidence {
  fail: number;
  pass: number;
}

export interface CanaryError {
  message: string;
  count: number;
  location?: SourceLocation;
  /** The lines around `location`. A discarded candidate's source is released, so they are kept here. */
  frame?: string;
}

/** Both sides during one stretch of a trial. */
export interface CanarySample {
  /** When the stretch ended, in milliseconds since the trial began. */
  atMs: number;
  share: number;
  active: CanarySide;
  candidate: CanarySide;
}

export interface CanaryStatus {
  steps: number[];
  /** An index into `steps`. */
  step: number;
  /** The percentage in force. It is 0 while the active code is measured, before the first step. */
  share: number;
  manual: boolean;
  /** Milliseconds since 1970. */
  startedAt: number;
  stepStartedAt: number;
  stepMs: number;
  timeoutMs: number;
  /** Null while the active code is measured. */
  slowMs: number | null;
  /** How many targets give the candidate a share now, and the first few of their names. */
  trying: number;
  targets: string[];
  /** Totals since the trial began. */
  active: CanarySide;
  candidate: CanarySide;
  evidence: { errors: CanaryEvidence; slowness: CanaryEvidence };
  /** The candidate's commonest errors, most frequent first. */
  errors: CanaryError[];
  /** What the trial waits for, in words, such as "for more traffic". */
  waitsFor: string;
  /** Oldest first. Stretches are merged as a trial goes on, so the list stays short. */
  timeline: CanarySample[];
}

/** What history keeps of a trial. */
export interface CanaryResult extends Omit<CanaryStatus, 'waitsFor'> {
  /** `promoted`: an operator committed it. `timed-out`: it was committed by `onTimeout`. */
  verdict: 'passed' | 'promoted' | 'timed-out' | 'failed' | 'aborted' | 'inconclusive';
  /** Why it failed. */
  cause?: 'errors' | 'slowness' | 'stall' | 'crash';
  durationMs: number;
}

/** `registry.canary`, in process and through the remote client. Each rejects with `no-canary` when no trial runs. */
export interface CanaryControl {
  set(share: number): Promise<void>;
  promote(): Promise<void>;
  abort(): Promise<void>;
  /** A request that carries this secret in `canaryHeader` goes to the candidate, and is not judged. Operators only. */
  secret(): Promise<string>;
}

export const canaryHeader = 'rootswap-canary';
