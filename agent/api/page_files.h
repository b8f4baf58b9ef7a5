/* The live page: the files of agent/page, which the assembler puts into the program. */
#pragma once

#include "agent/api/web_server.h"

/* False if the request is for none of them. They hold no data, so they need no token. */
bool page_files_serve(struct web_request *request);
