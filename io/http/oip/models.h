#pragma once

#include "io/http/route.h"

/* The plan that the path names as M or M/versions/1. */
sl_code sl_oip_find_model(sl_http_call *call, sl_plan **out_plan);
