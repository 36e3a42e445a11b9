// An unchanged app, whose whole process is replaced.
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectionsPerSecond, requestsPerSecond } from '../rates.js';
import { freePort, median, now, scratch } from '../support.js';
import { ask } from '../tools/index.js';
import { node, rootswap, runners } from '../tools/runners.js';

/** Lets the last process end, and any that a tool starts ahead come up. */
const restMs = 1000;
const giveUpMs = 30_000;
const pollMs = 5;
/** `BENCH_QUICK=1` only checks that the rows run. */
const quick = Boolean(process.env.BENCH_QUICK);

/** The path is how long to wait. It shuts down gracefully, as the peers' guides advise. */
const expressApp = `import express from 'express';
import { stamp } from './stamp.js';

const app = express();
app.get('/:ms', (request, response) => setTimeout(() => response.json({ stamp }), Number(request.params.ms)));
const server = app.listen(Number(process.env.PORT), '127.0.0.1');
for (const signal of ['SIGTERM', 'SIGINT']) {
  process.on(signal, () => {
    server.prependListener('request', (request, response) => response.setHeader('connection', 'close'));
    server.close(() => process.exit());
  });
}
`;

const bareApp = `import http from 'node:http';

http.createServer((request, response) => {
  response.setHeader('content-type', 'application/json');
  response.end(JSON.stringify({ path: request.url, total: 36 }));
}).listen(Number(process.env.PORT), '127.0.0.1');
`;

async function place(files) {
  const [cwd, port] = [scratch(), await freePort()];
  const write = (name, text) => fs.writeFileSync(path.join(cwd, name), text);
  for (const file of Object.entries({ 'package.json': '{ "type": "module" }', ...files })) write(...file);
  return { port, write, where: { cwd, env: { ...process.env, PORT: port } } };
}

/** Milliseconds until an answer is `wanted`. */
async function until(port, wanted) {
  for (const from = now(); now() - from < giveUpMs; await sleep(pollMs)) {
    const reply = await ask(port, false);
    if (reply && wanted(reply)) return now() - from;
  }
  throw new Error(`The app on port ${port} did not give the answer in ${giveUpMs} ms.`);
}

async function startApp(name, language) {
  let stamp = 1;
  const source = () => `export const stamp${language === 'ts' ? ': number' : ''} = ${stamp};\n`;
  const { port, write, where } = await place({
    [`main.${language}`]: expressApp,
    [`stamp.${language}`]: source(),
  });
  const { stop, deploy } = await runners[name].start(`main.${language}`, where);
  await until(port, () => true);
  const save = async () => {
    await sleep(restMs);
    stamp++;
    write(`stamp.${language}`, source());
    return (await Promise.all([until(port, (reply) => reply.stamp === stamp), deploy?.()]))[0];
  };
  return { name, language, port, save, stop, samples: [] };
}

/** 16 keep-alive clients, each of whose requests takes 20 ms. */
async function underLoad({ port, save }) {
  const counts = { requests: 0, failed: 0 };
  const agent = new http.Agent({ keepAlive: true });
  let saving = true;
  const clients = Array.from({ length: 16 }, async () => {
    for (; saving; counts.requests++) if (!(await ask(port, agent, 20))) await (counts.failed++, sleep(20));
  });
  for (let round = 0; round < (quick ? 1 : 8); round++) await save();
  // The old process may end after the new one has first answered.
  await sleep(restMs);
  saving = false;
  await Promise.all(clients);
  agent.destroy();
  return counts;
}

export async function apps({ only = Object.keys(runners) }) {
  const running = [];
  for (const name of only)
    for (const language of runners[name].typescript ? ['js', 'ts'] : ['js'])
      running.push(await startApp(name, language));
  const [warmUps, rounds] = quick ? [0, 1] : [2, 11];
  for (let round = 0; round < warmUps + rounds; round++)
    for (const app of running) app.samples.push(await app.save());
  const results = {};
  for (const app of running) {
    const { name, language, samples } = app;
    results[name] = { ...results[name], [language]: median(samples.slice(warmUps)) };
    if (language === 'js') Object.assign(results[name], await underLoad(app));
    await app.stop();
  }
  return results;
}

export async function throughput() {
  const ways = { keepAlive: requestsPerSecond, close: connectionsPerSecond };
  const rounds = { keepAlive: [], close: [] };
  // Two processes of the same code differ by several per cent, so several pairs are measured.
  for (let pair = 0; pair < (quick ? 1 : 8); pair++) {
    const servers = [];
    for (const args of [['main.js'], [rootswap, 'dev', '.', '--app', 'main.js']]) {
      const { port, where } = await place({ 'main.js': bareApp });
      servers.push({ port, ...node(args, where) });
      await until(port, () => true);
    }
    for (const [way, rate] of Object.entries(ways)) {
      for (const { port } of servers) await rate(port, quick ? 100 : 1000);
      for (let round = 0; round < (quick ? 1 : 6); round++) {
        const rates = [];
        for (const at of round % 2 ? [0, 1] : [1, 0]) rates[at] = await rate(servers[at].port, 300);
        rounds[way].push(rates);
      }
    }
    await Promise.all(servers.map(({ stop }) => stop()));
  }
  const summary = (pairs) => ({
    plain: median(pairs.map(([plain]) => plain)),
    ratio: median(pairs.map(([plain, supervised]) => supervised / plain)),
  });
  return { keepAlive: summary(rounds.keepAlive), close: summary(rounds.close) };
}
