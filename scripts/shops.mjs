// One small shop for each engine, for the screenshots. `push` takes what differs from the first version.
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { bslBinding, bslBundle, bslEngine } from 'rootswap/bsl';
import { processEngine } from 'rootswap/process';
import { Platform } from '../test/bsl/platform/index.js';

const pricing = (rate, last) => `import { round } from './money.js';
import { taxOn } from './tax.js';
import rules from './rules.json';

export function quote(items) {
  const net = items.reduce((sum, item) => sum + item.price, 0);
  const discount = net > rules.threshold ? net * ${rate} : 0;
  return round(net - discount + taxOn(net - discount));
}
${last}`;
const filesOf = ({ discount = 0.05, tax = 0.2, broken, failing }) => ({
  'app.js': `export * from './checkout.js';\nexport * from './catalog.js';\n`,
  'checkout.js': `import { randomUUID } from 'node:crypto';
import { quote } from './pricing.js';
export const checkout = (items) => ({ id: randomUUID(), total: quote(items) });\n`,
  'catalog.js': `import { round } from './money.js';\nexport const price = (cents) => round(cents / 100);\n`,
  'money.js': 'export const round = (amount) => Math.round(amount * 100) / 100;\n',
  'tax.js': `export const taxOn = (net) => net * ${failing ? `(net < 150 ? ${tax} : rates.luxury)` : tax};\n`,
  'rules.json': '{ "threshold": 100 }\n',
  'pricing.js': pricing(discount, broken ? 'export const cap = rules.limits.discount;\n' : ''),
  'invoices.js': `export async function reissue(total, order) {
  for (let done = order.state ?? 0; done < total; done++) {
    await new Promise((resolve) => setTimeout(resolve, 200));
    order.progress({ done: done + 1, total });
    await order.checkpoint(done + 1);
  }
}\n`,
});

const basket = () => (Math.random() < 0.01 ? [null] : [{ price: Math.random() * 200 }]);

function folderOf(dir, files) {
  fs.mkdirSync(dir, { recursive: true });
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(path.join(dir, name), text);
  return dir;
}

async function node(registry, scratch) {
  const agents = [];
  for (let n = 1; n <= 6; n++) {
    agents.push(await registry.attach({ name: `${n % 3 ? 'web' : 'worker'}-${n}`, closeTimeoutMs: 10 }));
  }
  const checkout = async (root) => (
    await sleep(4 + Math.random() * 4),
    root.module('app').checkout(basket())
  );
  return {
    push: (change, options) => registry.push(folderOf(path.join(scratch, 'logic'), filesOf(change)), options),
    pin: () => [agents[2].pin({ label: 'nightly export' }), agents[0].pin({ label: 'GET /orders/stream' })],
    call: () => Promise.all(agents.map((agent) => agent.run(checkout))),
    callEveryMs: 5,
    async dispatch() {
      for (const id of ['invoices-october', 'invoices-november']) {
        await registry.dispatch({ id, module: 'invoices', export: 'reissue', args: [2000] });
      }
      await registry.hold('invoices-november');
    },
  };
}

const server = `import { createServer } from 'node:http';
import { checkout } from './app.js';

createServer((request, response) => {
  if (request.url === '/orders/stream') return response.write('.');
  try {
    response.end(JSON.stringify(checkout([{ price: Math.random() * 200 }])));
  } catch {
    response.writeHead(500).end();
  }
}).listen(process.env.PORT, '127.0.0.1');
`;

async function wholeApp(registry, scratch) {
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const base = folderOf(path.join(scratch, 'base'), {});
  const engine = processEngine({
    base,
    env: { PORT: String(port) },
    drainTimeoutMs: 600_000,
    shutdownTimeoutMs: 100,
  });
  await registry.attach({ name: 'web-1', engine, closeTimeoutMs: 10 });
  const get = (route) => fetch(`http://127.0.0.1:${port}${route}`);
  return {
    push(change, options) {
      const files = { ...filesOf(change), 'main.js': server, 'package.json': '{ "type": "module" }\n' };
      files['pricing.js'] = files['pricing.js'].replace("rules.json'", "rules.json' with { type: 'json' }");
      return registry.push(folderOf(path.join(scratch, 'app'), files), { ...options, app: 'main.js' });
    },
    pin: async () => void (await get('/orders/stream')).text().catch(() => {}),
    call: async () => (await get('/checkout')).text(),
    callEveryMs: 20,
  };
}

function bslModule(name, exported, expression, dependencies = []) {
  const declarations = dependencies.map((each) => `Перем ${bslBinding(each)} Экспорт;\n`).join('');
  const source = `${declarations}Функция ${exported}(Сумма) Экспорт\n\tВозврат ${expression};\nКонецФункции\n`;
  return { name, bytes: Buffer.from(source), source, exports: [exported], dependencies };
}

/** The sessions are the tests' stand-in for 1C. */
async function bsl(registry) {
  const agents = [];
  for (const name of ['web-1', 'бухгалтерия']) {
    agents.push(
      await registry.attach({
        name,
        engine: bslEngine({ execute: new Platform().execute }),
        closeTimeoutMs: 10,
      }),
    );
  }
  return {
    push: async ({ discount = 0.05, tax = 0.2, broken, failing }, options) =>
      registry.push(
        await bslBundle([
          bslModule('Налог', 'Начислить', failing ? 'Сумма.Ставка' : `Сумма + ${tax * 100}`),
          bslModule(
            'Расчет',
            'Итог',
            `${bslBinding('Налог')}.Начислить(Сумма + ${Math.round(discount * 100)}${broken ? '' : ')'}`,
            ['Налог'],
          ),
        ]),
        options,
      ),
    pin: () => agents[0].pin({ label: 'закрытие месяца' }),
    call: () => registry.call('Расчет', 'Итог', [100]),
    callEveryMs: 50,
  };
}

export const shops = { node, process: wholeApp, bsl };
