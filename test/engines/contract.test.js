import { describe } from 'vitest';
import { bslBundle, bslEngine } from '../../src/bsl.js';
import { nodeEngine } from '../../src/engines/node/index.js';
import { build } from '../../src/index.js';
import { Platform } from '../bsl/platform/index.js';
import { oneScript } from '../bsl/platform/onescript.js';
import { module } from '../bsl/support.js';
import { folder } from '../support/folder.js';
import { engineContract } from './contract.js';

function javaScript(modules) {
  const files = Object.entries(modules).map(([name, { value, uses = [], broken }]) => [
    `${name}.js`,
    `${uses.map((used) => `import * as ${used} from '${used in modules ? `./${used}.js` : used}';`).join(' ')}
    let calls = 0;
    export const echo = (value) => value;
    export const count = () => ++calls;
    export const own = () => ${value};
    export const total = () => own()${uses.map((used) => ` + ${used}.own()`).join('')};
    export function fail() { throw new Error('no such luck'); }
    ${broken ? "throw new Error('out of order');" : ''}`,
  ]);
  return build(folder(Object.fromEntries(files)));
}

function bsl(modules) {
  const text = ({ value, uses = [], broken }) => `Перем Вызовы;
    Функция echo(Значение) Экспорт Возврат Значение; КонецФункции
    Функция count() Экспорт Вызовы = Вызовы + 1; Возврат Вызовы; КонецФункции
    Функция own() Экспорт Возврат ${value}; КонецФункции
    Функция total() Экспорт Возврат own()${uses.map((used) => ` + @${used}.own()`).join('')}; КонецФункции
    Функция fail() Экспорт ВызватьИсключение "no such luck"; КонецФункции
    Вызовы = 0;
    ${broken ? 'ВызватьИсключение "out of order";' : ''}`;
  return bslBundle(Object.entries(modules).map(([name, spec]) => module(name, text(spec))));
}

describe('the Node engine', () => {
  engineContract({ engine: () => nodeEngine(), bundle: javaScript, brokenLine: 8 });
});

describe('the BSL engine', () => {
  engineContract({
    engine: () => bslEngine({ execute: new Platform().execute }),
    bundle: bsl,
    brokenLine: 8,
  });
});

// OSCRIPT names OneScript's program. Its errors have no frames in 1C's form, so they give no line.
if (process.env.OSCRIPT) {
  describe('the BSL engine in OneScript', () => {
    engineContract({ engine: () => bslEngine({ execute: oneScript(process.env.OSCRIPT) }), bundle: bsl });
  });
}
