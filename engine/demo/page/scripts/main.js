// Joins the parts of the page to one session.

import { connectFilters } from "./filters.js";
import { connectInspector } from "./inspector.js";
import { connectList } from "./list.js";
import { Session } from "./session.js";
import { Stage } from "./stage.js";
import { connectToolbar } from "./toolbar.js";

const session = new Session();
const stage = new Stage(session);
for (const connect of [connectToolbar, connectFilters, connectInspector, connectList]) {
  connect(session, stage);
}
session.refresh();
