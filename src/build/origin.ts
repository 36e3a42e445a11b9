import type { Bundle } from '../model/manifest.js';
import { type Origin, originOf } from '../model/origin.js';

export function withOrigin(bundle: Bundle, ...parts: Origin[]): Bundle {
  const origin = originOf(...parts);
  return origin ? Object.freeze({ ...bundle, origin }) : bundle;
}
