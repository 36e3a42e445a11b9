// inspector/ is the browser page. link/ connects it, session.ts holds its state, views/ are its tabs, parts/ their
// components, and chart/ draws the statecharts.
import { render } from 'preact';
import { App } from './app.js';
import { Session, SessionContext } from './session.js';

const session: Session = new Session(() =>
  render(
    <SessionContext.Provider value={{ session }}>
      <App />
    </SessionContext.Provider>,
    document.getElementById('app')!,
  ),
);
session.start();
