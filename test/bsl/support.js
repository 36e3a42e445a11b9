import { once } from 'node:events';
import { createServer } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { bslBinding, bslBundle, bslEngine } from '../../src/bsl.js';
import { driverOf } from '../engines/driver.js';
import { Platform } from './platform/index.js';

/** A module whose text reaches each dependency as `@Name`. The declarations share its first line. */
export function module(name, text, more = {}) {
  const dependencies = [...new Set([...text.matchAll(/@([\wА-яЁё]+)/g)].map(([, target]) => target))];
  const source =
    dependencies.map((target) => `Перем ${bslBinding(target)} Экспорт; `).join('') +
    text.replace(/@([\wА-яЁё]+)/g, (_, target) => bslBinding(target));
  const exports = [...text.matchAll(/(?:Функция|Процедура) ([\wА-яЁё]+)\(.*?\) Экспорт/g)].map(
    ([, one]) => one,
  );
  return { name, bytes: Buffer.from(source), source, exports, dependencies, ...more };
}

export const returning = (name, expression, more) =>
  module(name, `Функция Сумма() Экспорт\n  Возврат ${expression};\nКонецФункции`, more);

export const version = (value) => bslBundle([returning('Расчет', value)]);

export const echo = module('Эхо', 'Функция Вернуть(Значение) Экспорт Возврат Значение; КонецФункции');

/** An engine on a stand-in session. It checks for restarts only when a test asks for `checkMs`. */
export async function target({ platform = new Platform(), ...options } = {}) {
  const driver = await driverOf(bslEngine({ execute: platform.execute, checkMs: Infinity, ...options }));
  onTestFinished(() => driver.engine.close());
  return Object.assign(driver, { platform });
}

export const refusal = (promise) =>
  promise.then(
    () => expect.unreachable('it should be refused'),
    (error) => error,
  );

/** Faults for `Platform.inject`. */
export const lostRequest = () => Promise.reject(new Error('socket hang up'));
export const lostReply = (run) => (run(), lostRequest());
export const silence = () => new Promise(() => {});

/** Puts an executor behind HTTP until the test ends, and gives its URL. */
export async function serve(execute) {
  const server = createServer(async (request, response) => {
    try {
      response.end(await execute(await readText(request), request));
    } catch (error) {
      response.writeHead(500).end(error.message);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/execute`;
}

/** A program that hands its input to that URL, as a bridge to a running session would. */
export const bridge = `
  import { text } from 'node:stream/consumers';
  const response = await fetch(process.argv[2], { method: 'POST', body: await text(process.stdin) });
  console[response.ok ? 'log' : 'error'](await response.text());
  process.exitCode = response.ok ? 0 : 1;
`;
