import { type Limits, defaultLimits } from '../model/limits.js';
import { checkNumber, checkOptions, invalidOption } from '../model/options.js';

export interface Settings {
  /** How often agents report. Default 1,000, or a quarter of a shorter lease. */
  heartbeatMs: number;
  /** How long a silent target, or a silent leader, keeps its place. Default 10,000. */
  leaseMs: number;
  /** How many generations stay retained for rollback. Default 10. */
  keep: number;
  /** How long a push waits for `minTargets`, or for a broken registry to recover. Default 30,000. */
  waitTimeoutMs: number;
  /** How long the targets have to stage and prepare. Default 30,000. */
  prepareTimeoutMs: number;
  /** How long a hold waits for running operations to end. Default 10,000. */
  drainTimeoutMs: number;
  /** How long a swap's receipt may take before its target is in doubt. Default 10,000. */
  swapTimeoutMs: number;
  /** How long a candidate from `registry.prepare` waits for `commit`. Default 60,000. */
  decisionTimeoutMs: number;
  limits: Limits;
}

export type SettingsOptions = { [Key in Exclude<keyof Settings, 'limits'>]?: number | undefined } & {
  limits?: { [Key in keyof Limits]?: number | undefined } | undefined;
};

export const defaultSettings: Readonly<Omit<Settings, 'limits'>> = {
  heartbeatMs: 1000,
  leaseMs: 10_000,
  keep: 10,
  waitTimeoutMs: 30_000,
  prepareTimeoutMs: 30_000,
  drainTimeoutMs: 10_000,
  swapTimeoutMs: 10_000,
  decisionTimeoutMs: 60_000,
};

function withDefaults<T extends Record<keyof T, number>>(
  defaults: T,
  given: { [Key in keyof T]?: number | undefined },
  prefix = '',
): T {
  const result = { ...defaults };
  for (const key of Object.keys(defaults) as (keyof T & string)[]) {
    const value = given[key];
    if (value !== undefined) Object.assign(result, { [key]: checkNumber(prefix + key, value, 1, 'start') });
  }
  return result;
}

export function resolveSettings(options: SettingsOptions): Settings {
  const settings = withDefaults<Omit<Settings, 'limits'>>(defaultSettings, options);
  if (options.heartbeatMs === undefined) {
    settings.heartbeatMs = Math.min(settings.heartbeatMs, Math.ceil(settings.leaseMs / 4));
  }
  if (settings.heartbeatMs * 2 > settings.leaseMs) {
    const { heartbeatMs, leaseMs } = settings;
    throw invalidOption(`leaseMs (${leaseMs}) must be at least twice heartbeatMs (${heartbeatMs}).`, 'start');
  }
  checkOptions('limits', options.limits ?? {}, Object.keys(defaultLimits), 'start');
  const limits = withDefaults<Limits>(defaultLimits, options.limits ?? {}, 'limits.');
  checkNumber('limits.frameBytes', limits.frameBytes, 1024, 'start');
  limits.handshakeMs = Math.min(limits.handshakeMs, Math.ceil(settings.leaseMs / 2));
  return { ...settings, limits };
}
