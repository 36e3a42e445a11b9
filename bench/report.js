import fs from 'node:fs';
import os from 'node:os';
import { chart } from './chart.js';
import { runners } from './tools/runners.js';
import { titles } from './tools/index.js';

const figure = (value) =>
  Number.isFinite(value)
    ? value.toLocaleString('en', {
        maximumFractionDigits: Math.abs(value) < 50 ? 1 : 0,
        signDisplay: 'negative',
      })
    : 'never';
const times = (value) => `${value.toFixed(2)}×`;
const unit = (name) => (value) => `${figure(value)} ${name}`;
const table = (head, ...rows) =>
  [head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');

/** The worst of `values` decides. Lower is better. */
function judged(measure, values, show, must, aim) {
  const worst = Math.max(...values);
  const verdict = worst <= aim ? 'aim met' : worst <= must ? 'met' : '**missed**';
  return [measure, values.map(show).join(' / '), show(must), show(aim), verdict];
}

function targets({ reload, size, http, calls, stall, imports, failover }) {
  const both = (ratio) => [ratio(reload.js), ratio(reload.ts)];
  return table(
    ['Measure', 'Result', 'Must reach', 'Aim', ''],
    judged(
      'One leaf saved, against hot-hook (JS / TS)',
      both(({ leaf }) => leaf.rootswap / leaf['hot-hook']),
      times,
      0.8,
      0.5,
    ),
    judged(
      'All 200 changed, against hot-hook (JS / TS)',
      both(({ all }) => all.rootswap / all['hot-hook']),
      times,
      1,
      0.6,
    ),
    judged(
      "Rollback of all 200, against `import('…?v=')` (JS / TS)",
      both(({ all, rollback }) => rollback / all.query),
      times,
      0.5,
      0.2,
    ),
    judged('One leaf in 2,000 modules, against one in 200', [size.large / size.small], times, 3, 1.2),
    judged(
      'Requests a second lost to the HTTP adapter',
      [(1 - http.ratio) * 100],
      (value) => `${figure(value)}%`,
      5,
      1,
    ),
    judged('Added to a synchronous call', [calls.sync], unit('ns'), 10, 5),
    judged('Added to an asynchronous call', [calls.async], unit('ns'), 150, 75),
    judged(
      "The target's longest stall in a full reload (median / worst)",
      [stall.median, stall.worst],
      unit('ms'),
      15,
      5,
    ),
    judged("`import 'rootswap/agent'`, time", [imports.ms], unit('ms'), 100, 50),
    judged("`import 'rootswap/agent'`, memory", [imports.mb], unit('MB'), 15, 7.5),
    ...(failover
      ? [
          judged(
            'A killed leader to the next push on 200 agents, beyond the lease (worst of 5)',
            [(failover.worst - failover.leaseMs) / 1000],
            unit('s'),
            2,
            0,
          ),
        ]
      : []),
  );
}

function peers({ reload: { js, ts }, load }) {
  const rows = Object.entries(titles).map(([name, title]) => {
    const { calls, failed, torn, dropped } = load[name];
    return [
      title,
      ...[js.leaf, ts.leaf, js.all, ts.all].map((ms) => figure(ms[name])),
      ...[calls, failed, torn, dropped].map(figure),
    ];
  });
  const head = [
    '',
    'One leaf, JS',
    'One leaf, TS',
    'All 200, JS',
    'All 200, TS',
    'Calls',
    'Failed',
    'Torn',
    'Dropped, of 20',
  ];
  return table(head, ...rows);
}

function fleets({ fleet: { release, current } }) {
  const [small, large] = current;
  const perAgent = ({ push, count }) => push / count;
  const row = (version, { count, push, bare, pushCpu, idleCpu, heap }) => [
    version,
    ...[count, push, bare, pushCpu, idleCpu, heap].map(figure),
  ];
  return [
    table(
      [
        '',
        'Agents',
        'A push, ms',
        'Two bare round trips, ms',
        "Orchestrator's CPU for a push, ms",
        'Its CPU when idle, ms a second',
        'Its heap for them, MB',
      ],
      row('The release', release),
      ...current.map((run) => row('Now', run)),
    ),
    table(
      ['Measure', 'Result', 'Must reach', 'Aim', ''],
      judged(
        "The orchestrator's CPU for a push to 1,000, against the release",
        [small.pushCpu / release.pushCpu],
        times,
        0.6,
        0.3,
      ),
      judged('Its CPU when they are idle', [small.idleCpu / release.idleCpu], times, 0.4, 0.15),
      judged('That push, against two bare round trips', [small.push / small.bare], times, 12, 6),
      judged('Per agent at 5,000, against 1,000', [perAgent(large) / perAgent(small)], times, 1.5, 1),
    ),
  ].join('\n\n');
}

function growth({ heap }) {
  const grown = (who, what) => heap.map((run) => run[who][what]);
  const nodes = `Node ${heap.map(({ node }) => parseInt(node)).join(' / ')}`;
  const rss = (title, who) => [title, grown(who, 'rss').map(unit('MB')).join(' / '), '', '', ''];
  return table(
    [`Growth over 10,000 swaps (${nodes})`, 'Result', 'Must reach', 'Aim', ''],
    judged("The target's heap", grown('target', 'heap'), unit('MB'), 5, 0),
    judged("The orchestrator's heap", grown('orchestrator', 'heap'), unit('MB'), 5, 0),
    rss("The target's RSS", 'target'),
    rss("The orchestrator's RSS", 'orchestrator'),
  );
}

function rest({ reload, size, http, calls, imports }) {
  return table(
    ['Also measured', ''],
    ['Rollback of all 200 (JS / TS)', `${figure(reload.js.rollback)} / ${figure(reload.ts.rollback)} ms`],
    ['One leaf in 200 / in 2,000', `${figure(size.small)} / ${figure(size.large)} ms`],
    ['Requests a second with a static import', figure(http.plain)],
    ['Added by `agent.run`', `${figure(calls.run)} ns`],
    [
      'The Node engine, which `connect()` goes on to load',
      `${figure(imports.engineMs)} ms, ${figure(imports.engineMb)} MB`,
    ],
  );
}

function wholeApps({ apps, throughput }) {
  const rows = Object.entries(apps).map(([name, { js, ts, requests, failed }]) => [
    runners[name].title,
    ...[js, ts, requests, failed].map((value) => (value === undefined ? '' : figure(value))),
  ]);
  const saves = ['js', 'ts'].map((language) => apps.rootswap[language] / apps.tsx[language]);
  const lost = [throughput.keepAlive, throughput.close].map(({ ratio }) => (1 - ratio) * 100);
  return [
    table(['', 'A save, JS, ms', 'A save, TS, ms', 'Requests', 'Failed'], ...rows),
    table(
      ['Measure', 'Result', 'Must reach', 'Aim', ''],
      judged('Failed requests', [apps.rootswap.failed], figure, 0, 0),
      judged('A save, against `tsx watch` (JS / TS)', saves, times, 1, 0.5),
      judged(
        'Requests a second lost against plain Node (keep-alive / not)',
        lost,
        (value) => `${figure(value)}%`,
        5,
        0,
      ),
    ),
  ].join('\n\n');
}

const pushes = ({ push }) =>
  table(
    ['Measure', 'Result', 'Must reach', 'Aim', ''],
    judged(
      '`rootswap push` of one change in 2,000 modules, against the release (JS / TS)',
      [push.js, push.ts].map(({ current, release }) => current / release),
      times,
      0.5,
      0.25,
    ),
  );

const largeFolder = ({ rss: { release, current, node } }) =>
  table(
    ['Measure', 'Result', 'Must reach', 'Aim', ''],
    judged("A target's RSS with 20,000 modules", [current.rss], (value) => `${figure(value)} MB`, 350, 250),
    ['Plain Node, which imports the same files', `${figure(node.rss)} MB`, '', '', ''],
    ["The release's", `${figure(release.rss)} MB`, '', '', ''],
    [
      'Their push (now / the release)',
      `${figure(current.pushMs)} / ${figure(release.pushMs)} ms`,
      '',
      '',
      '',
    ],
  );

const installs = ({ install }) =>
  table(
    ['Measure', 'Result', 'Must reach', 'Aim', ''],
    judged('A production install', [install.whole], (mb) => `${figure(mb)} MB`, 55, 40),
    ['With no native parts, for an agent', `${figure(install.agent)} MB`, '', '', ''],
  );

const isFull = (results) =>
  ['reload', 'size', 'load', 'http', 'calls', 'stall', 'imports'].every((row) => row in results);

/** The tables that `results` has the rows for. */
export const tables = (results) => ({
  ...(isFull(results) && {
    machine: `Measured on Node ${process.versions.node}, ${os.type()}, ${os.availableParallelism()} cores of ${os.cpus()[0].model.trim()}.`,
    peers: peers(results),
    targets: targets(results),
    rest: rest(results),
  }),
  ...(results.fleet && { fleets: fleets(results) }),
  ...(results.heap && { heap: growth(results) }),
  ...(results.rss && { rss: largeFolder(results) }),
  ...(results.install && { install: installs(results) }),
  ...(results.push && { push: pushes(results) }),
  ...(results.apps && results.throughput && { apps: wholeApps(results) }),
});

/** Rewrites the marked parts of docs/performance.md, and the chart. */
export function publish(results) {
  const page = new URL('../docs/performance.md', import.meta.url);
  const parts = tables(results);
  const marked = /(<!-- bench:(\w+) -->)[^]*?(<!-- end -->)/g;
  fs.writeFileSync(
    page,
    fs
      .readFileSync(page, 'utf8')
      .replace(marked, (old, open, name, end) => (parts[name] ? `${open}\n\n${parts[name]}\n\n${end}` : old)),
  );
  if (!isFull(results)) return;
  const bars = (ms) => Object.entries(titles).map(([name, title]) => [title, ms[name]]);
  const { leaf, all } = results.reload.js;
  const groups = { 'One leaf saved, to the new answer': bars(leaf), 'All 200 modules changed': bars(all) };
  fs.writeFileSync(new URL('images/performance.svg', page), chart(groups));
}
