import fs from 'node:fs';
import path from 'node:path';
import { source } from '../test/support/workload.mjs';

export { ALL, LEAF } from '../test/support/workload.mjs';

const typed = (text) =>
  'interface Row { id: number; price: number; qty: number }\n' +
  text
    .replaceAll('(x) {', '(x: number) {')
    .replaceAll('const rows = []', 'const rows: Row[] = []')
    .replaceAll('new Map()', 'new Map<number, number>()')
    .replaceAll('add(key, by = 1)', 'add(key: number, by: number = 1): this');

/** Writes the named modules with a stamp, back to back. `language` is `js` or `ts`. */
export function write(dir, names, stamp, { language = 'js', ...options } = {}) {
  fs.mkdirSync(dir, { recursive: true });
  const texts = names
    .map((name) => source(name, stamp, options))
    .map((text) => (language === 'ts' ? typed(text) : text));
  names.forEach((name, at) => fs.writeFileSync(path.join(dir, `${name}.${language}`), texts[at]));
}
