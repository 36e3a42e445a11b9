/** Every reason rootswap gives for a failure. `docs/errors.md` explains each. */
export const errorCodes = [
  // The folder and the bundle
  'folder-missing',
  'folder-empty',
  'folder-changed',
  'build-failed',
  'invalid-bundle',
  'invalid-name',
  'catalog-mismatch',
  // The code, on a target
  'link-failed',
  'evaluation-failed',
  'probe-failed',
  'migration-failed',
  'hook-failed',
  'swap-failed',
  'engine-mismatch',
  'package-mismatch',
  'engine-failed',
  // The push
  'not-enough-targets',
  'target-lost',
  'timeout',
  'drain-timeout',
  'superseded',
  'discarded',
  'key-conflict',
  'stale-root',
  'stale-handle',
  'unknown-generation',
  'unknown-target',
  'outcome-unknown',
  'broken',
  // A canary's trial
  'canary-failed',
  'canary-aborted',
  'canary-inconclusive',
  'canary-unsupported',
  'no-canary',
  // Operations
  'no-generation',
  'held',
  'unknown-module',
  'unknown-export',
  'call-failed',
  'aborted',
  // Work orders
  'unknown-order',
  'order-conflict',
  'order-refused',
  // Access
  'unauthorized',
  'forbidden',
  'key-mismatch',
  'bad-signature',
  'protocol-mismatch',
  'invalid-message',
  'limit-exceeded',
  'unreachable',
  'displaced',
  'evicted',
  // The store
  'not-leader',
  'store-locked',
  'store-full',
  'store-damaged',
  'store-newer',
  'store-unavailable',
  // Anywhere
  'invalid-option',
  'listen-failed',
  'closed',
  'internal',
] as const;
export type ErrorCode = (typeof errorCodes)[number];

export const phases = [
  'start',
  'connect',
  'build',
  'begin',
  'stage',
  'prepare',
  'trial',
  'hold',
  'commit',
  'swap',
  'call',
  'order',
  'store',
  'close',
] as const;
export type Phase = (typeof phases)[number];

/** A place in an original source file. `file` is the module's name; line and column count from 1. */
export interface SourceLocation {
  file: string;
  line: number;
  column: number;
}

/** A failure as plain data, as it crosses the wire and lies in the store. */
export interface Failure {
  code: ErrorCode;
  phase: Phase;
  message: string;
  target?: string | undefined;
  module?: string | undefined;
  location?: SourceLocation | undefined;
  /** The source lines around `location`, ready to print. */
  frame?: string | undefined;
}

export type FailureDetails = Omit<Failure, 'code' | 'phase' | 'message'> & { cause?: unknown };

export const maxMessageLength = 4096;
const brand = Symbol.for('rootswap.error');

/**
 * Every failure that rootswap reports.
 *
 * @example
 * catch (error) { if (error instanceof RootswapError && error.code === 'outcome-unknown') … }
 */
export class RootswapError extends Error {
  override readonly name = 'RootswapError';
  readonly code: ErrorCode;
  readonly phase: Phase;
  declare readonly target?: string;
  declare readonly module?: string;
  declare readonly location?: SourceLocation;
  declare readonly frame?: string;

  constructor(code: ErrorCode, phase: Phase, message: string, details: FailureDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.phase = phase;
    for (const key of ['target', 'module', 'location', 'frame'] as const) {
      if (details[key] !== undefined) Object.assign(this, { [key]: details[key] });
    }
  }

  static from({ code, phase, message, ...details }: Failure, cause?: unknown): RootswapError {
    return new RootswapError(code, phase, message, { ...details, cause });
  }

  /** A process can hold two copies of the package; an error from either is a RootswapError. */
  static override [Symbol.hasInstance](value: unknown): value is RootswapError {
    return typeof value === 'object' && value !== null && brand in value;
  }

  toJSON(): Failure {
    return toFailure(this, this.code, this.phase);
  }
}
Object.defineProperty(RootswapError.prototype, brand, { value: true });

export function clip(text: string, length = maxMessageLength): string {
  return text.length <= length ? text : `${text.slice(0, length - 1)}…`;
}

/** The message of anything that was thrown, even a value that cannot be printed. */
export function messageOf(thrown: unknown): string {
  try {
    const message: unknown = (thrown as { message?: unknown } | null)?.message;
    return typeof message === 'string' && message !== '' ? message : String(thrown);
  } catch {
    return 'a value that cannot be printed';
  }
}

function isLocation(given: SourceLocation | undefined): given is SourceLocation {
  return (
    typeof given?.file === 'string' &&
    [given.line, given.column].every((n) => Number.isSafeInteger(n) && n >= 0)
  );
}

/** Bounded plain data for anything thrown. `code` and `phase` apply unless it is a RootswapError. */
export function toFailure(thrown: unknown, code: ErrorCode, phase: Phase): Failure {
  if (!(thrown instanceof RootswapError)) return { code, phase, message: clip(messageOf(thrown)) };
  // An engine in plain JavaScript can put anything in these.
  const { target, module, location, frame } = thrown;
  return {
    code: thrown.code,
    phase: thrown.phase,
    message: clip(messageOf(thrown)),
    ...(typeof target === 'string' && { target }),
    ...(typeof module === 'string' && { module: clip(module) }),
    ...(isLocation(location) && { location: { ...location, file: clip(location.file) } }),
    ...(typeof frame === 'string' && { frame: clip(frame) }),
  };
}

/** Broken invariants are bugs, and are checked in production too. */
export function invariant(condition: unknown, expectation: string): asserts condition {
  if (!condition) throw new Error(`rootswap bug: expected ${expectation}`);
}
