// npm run bench [-- row[=only,…] …] [--write]
import { apps, throughput } from './rows/apps.js';
import { failover } from './rows/failover.js';
import { fleet } from './rows/fleet.js';
import { install } from './rows/install.js';
import { load } from './rows/load.js';
import { push } from './rows/push.js';
import { reload, size } from './rows/reload.js';
import { calls, heap, http, imports, rss, stall } from './rows/target.js';
import { publish, tables } from './report.js';
import { clearScratch } from './support.js';

const rows = {
  reload,
  size,
  push,
  load,
  apps,
  throughput,
  fleet,
  http,
  calls,
  stall,
  rss,
  imports,
  failover,
  heap,
  install,
};
const asked = process.argv.slice(2).filter((word) => word !== '--write');
const unknown = asked.find((word) => !Object.hasOwn(rows, word.split('=')[0]));
if (unknown) throw new Error(`There is no row ${unknown}. There are: ${Object.keys(rows).join(', ')}.`);

const results = {};
for (const word of asked.length > 0 ? asked : Object.keys(rows)) {
  const [name, only] = word.split('=');
  results[name] = await rows[name]({ only: only?.split(',') });
  console.error(
    name,
    JSON.stringify(results[name], (_, value) => (value?.toFixed ? +value.toFixed(2) : value)),
  );
}
clearScratch();
const whole = asked.every((word) => !word.includes('='));
if (whole) console.log(Object.values(tables(results)).join('\n\n'));
if (whole && process.argv.includes('--write')) publish(results);
