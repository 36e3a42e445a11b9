import { clip, type Phase, RootswapError } from './errors.js';

const maxModuleNameLength = 1024;
export const maxNameLength = 200;

const control = /\p{Cc}/u;
const escapesFolder = /(^|\/)\.{0,2}(\/|$)|\\|^[a-z]:/i;

/** A module's name is a path inside its folder, written with `/`, and cannot lead out of it. */
export function isModuleName(name: string): boolean {
  return name.length <= maxModuleNameLength && !control.test(name) && !escapesFolder.test(name);
}

/** Whether a registry, target, push key or order may be called this. */
export function isName(name: unknown): name is string {
  return (
    typeof name === 'string' &&
    name.length > 0 &&
    name.length <= maxNameLength &&
    !/[\p{Cc}\p{Cs}]/u.test(name)
  );
}

export function checkName(subject: string, name: unknown, phase: Phase): string {
  if (isName(name)) return name;
  throw new RootswapError(
    'invalid-name',
    phase,
    `${subject} must be 1 to ${maxNameLength} characters with no control character, not ${clip(String(JSON.stringify(name)), 80)}.`,
  );
}

/** Orders names the same way on every machine, whatever its locale. */
export function compareNames(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** The file that makes a folder one of BSL modules. */
export const bslDescription = 'rootswap.bsl.json';
