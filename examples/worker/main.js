// node examples/worker/main.js
// An order hands its work to a standing Python worker, which is held, resumed, and then takes a second order.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { createOrchestrator } from 'rootswap';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const home = fs.mkdtempSync(path.join(os.tmpdir(), 'rootswap-worker-'));
const [spool, repo] = [path.join(home, 'spool'), path.join(home, 'book')];
const git = (...args) =>
  execFileSync('git', ['-c', 'user.name=x', '-c', 'user.email=x@example.com', ...args]);
git('init', '--quiet', repo);
git('-C', repo, 'commit', '--quiet', '--allow-empty', '--no-gpg-sign', '-m', 'Begin');

// In production a service manager starts the worker. `detached` gives it a process group of its own, as that would.
const worker = spawn('python3', [beside('worker.py'), spool], { detached: true, stdio: 'inherit' });
await once(worker, 'spawn');
process.on('exit', () => worker.kill('SIGKILL')).on('SIGINT', () => process.exit(130));

const orchestrator = await createOrchestrator({ dataDir: path.join(home, 'data') });
const registry = orchestrator.registry('default');
await registry.attach({ base: beside('.') });
await registry.push(beside('logic'));
const render = (id, pages) =>
  registry.dispatch({ id, module: 'pages', export: 'render', args: [spool, pages], workspace: { repo } });

let order = await render('book', 60);
while (order.state === 'running' && !order.progress) order = await registry.observe('book', { waitMs: 20 });
order = await registry.hold('book');
console.log(`Held the worker ${order.worker.pid} after ${order.workspace.changes.count} pages.`);
await sleep(500);
const pages = fs.readdirSync(order.workspace.path).filter((name) => name.startsWith('page-'));
console.log(`Half a second later there are ${pages.length} pages.`);

await registry.rebind('book');
const { state, lease, receipt } = await registry.observe('book', { waitMs: 60_000 });
console.log(
  `The order is ${state}, under lease ${lease.number}: ${receipt.workspace.changes.count} files changed.`,
);

await render('leaflet', 2);
order = await registry.observe('leaflet', { waitMs: 60_000 });
console.log(`The next order is ${order.state}, by the worker ${order.worker.pid}.`);

await orchestrator.close();
worker.kill('SIGKILL');
await once(worker, 'exit');
fs.rmSync(home, { recursive: true });
